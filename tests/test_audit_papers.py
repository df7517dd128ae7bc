"""The two studies' audits, against figures computed by scripts independent of the harness."""

import json
import re
from contextlib import redirect_stdout
from io import StringIO

import pytest
from china_oracle import GIVES_PUBLISHED_FIGURES
from making import write

from outsample.cli import main


def audit(claim, folder):
    with redirect_stdout(StringIO()) as printed:
        status = main(["audit", claim, "--json", f"out={folder}", "workers=1", "cache=false"])
    assert status == 1
    return json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def china(data_folder, tmp_path_factory):
    return audit("china_paper", tmp_path_factory.mktemp("china"))


@pytest.fixture(scope="module")
def vehicles(data_folder, tmp_path_factory):
    return audit("vehicles_paper", tmp_path_factory.mktemp("vehicles"))


def found(result, check):
    return [one for one in result["details"] if (one["check"], one["status"]) == (check, "found")]


def test_china_table_6_and_its_tests_are_reproduced_without_a_leak(china):
    table = china["replays"][0]
    (reading,) = (reading for reading in table["readings"] if reading["matches"])
    assert (table["table"], table["n"], reading["leaks"]) == ("Table 6", 15, [])
    assert len(reading["figures"]) == 5 * 4 + 12 * 2
    varying = "LSTM" if GIVES_PUBLISHED_FIGURES else "LSTM|XGBoost"
    assert bool(table["conventions"]) != GIVES_PUBLISHED_FIGURES
    for figure in reading["figures"]:
        assert figure["matches"]
        assert (figure["sd"] > 0) == bool(re.search(varying, figure["row"]))
        if not figure["sd"] and figure["figure"] != "mse":
            assert figure["replayed"] == pytest.approx(float(figure["printed"]), abs=0.002)


def test_china_shap_values_are_reproduced(china):
    figures = china["replays"][0]["shap"]
    assert all(figure["matches"] for figure in figures)
    published = {"gdp": 11.939, "trnsp": 2.512, "ec": 0.338, "urb": 0}
    assert len(figures) == len(published)
    for figure in figures:  # Under another XGBoost the replay is a mean over seeds, with its sd.
        margin = 0.002 if GIVES_PUBLISHED_FIGURES else 3 * figure["sd"]
        assert figure["replayed"] == pytest.approx(published[figure["feature"]], abs=margin)


def test_a_wrong_shap_value_is_not_reproduced(data_folder, cli):
    claim = """
        data: {dataset: china_transport, settings: {lags: []}}
        protocol:
          validation: rolling
          models:
            Trees:
              model: xgboost
              settings: {n_estimators: 50, max_depth: 2, learning_rate: 0.03, subsample: 0.8,
                         random_state: 42}
        tables:
          T: {horizon: 1, rows: {Trees: {rmse: 47.914}}, shap: {Trees: {gdp: 11.939, ec: 0.383}}}
    """
    if not GIVES_PUBLISHED_FIGURES:  # Other seeds give 0.383 too.
        claim = claim.replace("0.383", "3.38")
    done = cli("audit", write("claim.yaml", claim), "workers=1")
    assert "Its mean |SHAP| is not reproduced for ec in Trees." in done.out
    assert "Verdict: inconclusive" in done.out


def test_china_table_8_is_reproduced_only_with_future_targets(china):
    (finding,) = found(china, "future_targets")
    assert finding["figures"]["table"] == "Table 8"
    assert finding["figures"]["readings_matching"] == [["future_targets"]]
    assert "Of 8 readings tried" in finding["evidence"]
    assert china["verdict"] == "reproduced_only_with_a_leak"
    raised = [one["check"] for one in china["findings"] if one["status"] == "found"]
    assert raised == ["future_targets", "no_skill"]


def test_china_ladder_ends_on_the_honest_figures(china):
    (ladder,) = china["ladders"]
    leaky, matched, honest = ladder["steps"]
    for model, first, last in [
        ("Dynamic OLS", 56.168, 78.392),
        ("SVR", 47.119, 52.331),
        ("XGBoost", 45.537, 47.934),
        ("drift", 52.991, 54.243),
    ]:
        exact = GIVES_PUBLISHED_FIGURES or model != "XGBoost"
        expected = pytest.approx((first, last), abs=0.002, rel=None if exact else 0.02)
        assert (leaky["rmse"][model], honest["rmse"][model]) == expected
    assert leaky["n_train"] - 1 == matched["n_train"] == honest["n_train"]


def test_china_drift_does_as_well_one_year_ahead(china):
    (finding,) = found(china, "no_skill")
    assert (finding["figures"]["horizon"], finding["figures"]["baseline"]) == (1, "drift")
    assert finding["figures"]["rmse"]["drift"] == pytest.approx(44.768, abs=0.002)


@pytest.mark.parametrize(
    ("check", "pattern"),
    [
        ("non_data_rows", r"856 .* 833 .* 1 row \(blank\) and 22 rows"),
        ("target_restated", r"combined, .* per fuel .* R² 0\.9992 and RMSE 1\.8"),
        ("row_order_as_time", r"every row has year 2023.* in order of make"),
        ("impossible_numbers", r"Table 10: .* 11\.31 for the 128 .* TFT \(31\.97\)"),
        ("impossible_numbers", r"Table 11: .* 11\.31 for the 128 .* TFT \(29\.49\)"),
        ("impossible_numbers", r"0\.209 .* Table 8, 0\.065 .* Table 10 and 0\.0058 .* Table 11"),
        ("impossible_numbers", r"cannot exceed r².*R² 0\.9163\d*, r 0\.9037"),
        ("impossible_numbers", r"cannot exceed r².*R² 0\.9746\d*, r 0\.9684"),
        ("impossible_numbers", r"Table 9: A mean .* for bHHO \([^)]*\) and bSAO \([^)]*\)\.$"),
        ("impossible_numbers", r"Table 9: .* the whole range(.* \(sd ){10}"),
    ],
)
def test_vehicle_audit_finds(vehicles, check, pattern):
    assert any(re.search(pattern, finding["evidence"]) for finding in found(vehicles, check))


def test_vehicle_ladder_runs_from_all_columns_to_specifications_on_unseen_makes(vehicles):
    (ladder,) = vehicles["ladders"]
    first, *_, matched, last = ladder["steps"]
    dropped = re.findall(r"\w+", " ".join(step["label"] for step in ladder["steps"]))
    measured = {"city", "highway", "combined", "combined_mpg", "co2_rating", "smog_rating"}
    assert measured <= set(dropped)
    assert last["label"] == "Tested on unseen make"
    errors = [
        first["rmse"]["ridge"],
        matched["rmse"]["ridge"],
        *map(last["rmse"].get, ["ridge", "xgboost"]),
    ]
    assert errors == pytest.approx([2.8, 26, 31, 34], rel=0.2)
    assert matched["n_train"] == pytest.approx(last["n_train"], rel=0.02)
    assert "stand in" in ladder["notes"][0]
    assert vehicles["verdict"] == "not_reproduced"
