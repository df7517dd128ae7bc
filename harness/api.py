"""The Python API: the command line's code, on a data frame."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.config import Override, Request, compose
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError
from outsample.evaluation import Evaluation, run_study
from outsample.workspace import Workspace

Columns = str | Sequence[str] | None


def evaluate(
    data: pd.DataFrame | str | PathLike[str],
    *,
    target: str | Sequence[str],
    time: Columns = None,
    group: Columns = None,
    features: Columns = None,
    drop: Columns = None,
    known: Columns = None,
    static: Columns = None,
    models: Sequence[Any] | Mapping[str, Any] | str | None = None,
    validation: str | Sequence[str] | None = None,
    optimizer: str | Sequence[str] | None = None,
    horizon: int | Sequence[int] | None = None,
    steps: int | Sequence[int] | None = None,
    seed: int | Sequence[int] | None = None,
    interval: float | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    out: str | PathLike[str] | None = None,
) -> Evaluation:
    """Compare models on a data frame or a file, as `outsample run --data` does.

    `models` holds names and estimator objects; a mapping gives the objects names. Several values
    of `validation`, `optimizer`, `horizon`, `steps` or `seed` are a sweep. `overrides` sets any
    other key: `{"validation.start": 2015}`, or `["model.alpha=1,10"]` in Hydra's grammar.
    Results are written only with `out`. Bad input raises `InputError`.
    """
    columns = {"target": target, "time": time, "group": group, "features": features}
    columns |= {"drop": drop, "known": known, "static": static}
    keys: dict[str, Any] = {
        key: _values(value) for key, value in columns.items() if value is not None
    }
    if isinstance(data, str | PathLike):
        frame, keys = (
            None,
            keys | {"name": Path(data).stem, "path": str(Path(data).expanduser().absolute())},
        )
    else:
        frame, keys = pd.DataFrame(data), keys | {"name": "data"}
    names, estimators = _models(models)
    axes: dict[str, Any] = {"model": names, "validation": validation, "optimizer": optimizer}
    axes |= {"horizon": horizon, "steps": steps, "seed": seed}
    root = {key: _values(value) for key, value in axes.items() if value is not None}
    single = {"interval": interval, "out": out and str(out)}
    if isinstance(overrides, Mapping):
        asked: list[Any] = [
            Override(key.lstrip("+"), (value,), add=key.startswith("+"))
            for key, value in overrides.items()
        ]
    else:
        asked = list(as_list(overrides))
    asked += [Override(k, (value,)) for k, value in (root | single).items() if value is not None]
    study, settings = compose(Request(asked, multirun=True, data=keys, estimators=estimators))
    return run_study(study, settings, Workspace(frame), save=settings.out is not None)


def _values(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _models(models: Any) -> tuple[list[str] | None, dict[str, Any]]:
    """Every model's name, and the objects by name. An unnamed object takes its class's."""
    if models is None:
        return None, {}
    if isinstance(models, Mapping):
        if renamed := [
            name for name, own in models.items() if isinstance(own, str) and own != name
        ]:
            raise InputError(
                f'models["{renamed[0]}"] renames a configured model. Give it its own name.'
            )
        return list(models), {name: own for name, own in models.items() if not isinstance(own, str)}
    names, objects = [], {}
    for model in as_list(models):
        name = model
        if not isinstance(model, str):
            name = stem = (model if isinstance(model, type) else type(model)).__name__
            for copy in range(2, len(names) + 2):
                name = f"{stem} {copy}" if name in names else name
            objects[name] = model
        names.append(name)
    return names, objects
