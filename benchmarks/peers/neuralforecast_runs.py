"""Run one of neuralforecast's models, with the Python of an environment that has it.

    python neuralforecast_runs.py FOLDER

reads job.json and arrays.npz there, and writes result.json. With `series`, it backtests the last
`origins` values. Otherwise it fits `inputs` (sample × step × feature) to `target`, and predicts
`test`. Feature 0 is the target's past.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE, MQLoss
from neuralforecast.models import LSTM, NBEATS, TFT
from pytorch_lightning import Callback

TOTALS: Counter = Counter()


class Meter(Callback):
    """Counts steps, and the CPU time of the training loops alone."""

    def on_train_start(self, trainer, module):
        TOTALS["loop_seconds"] -= time.process_time()

    def on_train_end(self, trainer, module):
        TOTALS["loop_seconds"] += time.process_time()
        TOTALS["steps"] += trainer.global_step
        TOTALS["weights"] = sum(parameter.numel() for parameter in module.parameters())


def forecaster(job: dict, seed: int, covariates: list[str]) -> NeuralForecast:
    """Sized by outsample's settings, on data that is already scaled, with all logging off."""
    ours = job["settings"]
    hidden = ours["hidden"]
    shared = {
        "h": 1,
        "input_size": job["lookback"],
        "max_steps": job["steps"],
        "learning_rate": ours["learning_rate"],
        "batch_size": ours["batch_size"],
        "windows_batch_size": ours["batch_size"],
        "scaler_type": "identity",
        "random_seed": seed,
        "alias": "peer",
        "accelerator": "cpu",
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
        "callbacks": [Meter()],
    }
    if job["model"] == "tft":
        loss = MQLoss(quantiles=ours["quantiles"])
        sizes = {"hidden_size": hidden, "n_head": ours["heads"], "dropout": ours["dropout"]}
        model = TFT(hist_exog_list=covariates, loss=loss, **sizes, **shared)
    elif job["model"] == "lstm":
        sizes = {"encoder_hidden_size": hidden, "encoder_n_layers": 1, "decoder_layers": 1}
        model = LSTM(hist_exog_list=covariates, loss=MSE(), **sizes, **shared)
    else:
        # It refuses trend and season blocks at h=1, so generic ones stand in for them.
        blocks = ours["blocks"] * (2 if job["model"] == "nbeats_interpretable" else 1)
        units = [[hidden, hidden]] * (ours["layers"] - 1)
        model = NBEATS(
            stack_types=["identity"], n_blocks=[blocks], mlp_units=units, loss=MSE(), **shared
        )
    return NeuralForecast([model], freq=1)


def long_table(windows: np.ndarray) -> pd.DataFrame:
    """Each window as a series of its own."""
    count, steps, features = windows.shape
    names = ["y", *(f"x{at}" for at in range(1, features))]
    table = pd.DataFrame(windows.reshape(-1, features), columns=names)
    return table.assign(unique_id=np.arange(count).repeat(steps), ds=np.tile(range(steps), count))


def predicted(job: dict, arrays: dict, seed: int) -> list[float]:
    if "series" in arrays:
        table = long_table(arrays["series"][None, :, None])
        found = forecaster(job, seed, []).cross_validation(
            table, n_windows=job["origins"], refit=True
        )
    else:
        inputs = arrays["inputs"]
        windows = np.pad(inputs, [(0, 0), (0, 1), (0, 0)])
        windows[:, -1, 0] = arrays["target"]
        model = forecaster(job, seed, [f"x{at}" for at in range(1, inputs.shape[2])])
        model.fit(long_table(windows))
        found = model.predict(long_table(arrays["test"]))
    return found["peer-median" if job["model"] == "tft" else "peer"].tolist()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    job, arrays = json.loads((folder / "job.json").read_text()), np.load(folder / "arrays.npz")
    torch.set_num_threads(1)
    # Whatever the first fit imports is not timed.
    predicted(job | {"steps": 1, "origins": 1}, arrays, 0)
    TOTALS.clear()
    start = time.process_time()
    runs = [predicted(job, arrays, seed) for seed in range(job["seeds"])]
    result = {"predicted": runs, "seconds": time.process_time() - start, **TOTALS}
    (folder / "result.json").write_text(json.dumps(result))
