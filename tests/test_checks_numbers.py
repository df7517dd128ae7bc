import numpy as np
import pytest
import yaml
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

from outsample.audit.checks.numbers import check_numbers
from outsample.audit.claim import parse_claim
from outsample.data_contracts.errors import InputError


def checked(claim, values=None):
    claim = parse_claim(claim if isinstance(claim, str) else yaml.safe_dump(claim))
    return check_numbers(claim.tables, claim.samples, claim.target, values)


def statuses(claim, values=None):
    return {finding.status for finding in checked(claim, values)}


def true_scores(actual, predicted):
    mse, r2 = mean_squared_error(actual, predicted), r2_score(actual, predicted)
    return {
        "mse": mse,
        "rmse": mse**0.5,
        "mae": mean_absolute_error(actual, predicted),
        "mbe": np.mean(actual - predicted),
        "r": np.corrcoef(actual, predicted)[0, 1],
        "r2": r2,
        "nse": r2,
    }


def hard_predictions(random, actual):
    """Cases that sit on the bounds: one large error, equal errors, a least-squares fit."""
    noise = actual.std() * 10 ** random.uniform(-2, 0.5) * random.standard_t(2, len(actual))
    noisy = actual + noise
    fitted = np.polyval(np.polyfit(noisy, actual, 1), noisy)
    single = actual + noise * (np.arange(len(actual)) == 0)
    return [noisy, single, actual + noise[0], fitted, fitted + noise[0], -noisy]


def rounded(random, figures):
    digits, style = random.integers(2, 5), random.integers(3)

    def write(value):
        plain = np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")
        return [f"{value:.{digits}f}", f"{value:.{digits - 1}e}", plain][style]

    return {name: write(value) for name, value in figures.items() if random.random() < 0.8}


def test_correct_tables_rounded_to_two_to_four_digits_are_never_impossible():
    for seed in range(150):
        random = np.random.default_rng(seed)
        size, count = int(random.choice([3, 5, 15, 128])), int(random.choice([2, 3, 30]))
        values = random.lognormal(random.uniform(-3, 7), random.uniform(0.05, 1), 4 * size)
        scaled = [values, np.log(values), (values - values.min()) / np.ptp(values)][seed % 3]
        actual = (np.sort(scaled) if seed % 2 else scaled)[:size]
        runs = random.choice([0.2, 0.9], count) if seed % 2 else random.lognormal(size=count)
        ends = dict(zip(("best", "worst"), random.permutation([min(runs), max(runs)]), strict=True))
        summary = ends | {"mean": runs.mean(), "sd": runs.std(ddof=int(random.integers(2)))}
        scores = [true_scores(actual, own) for own in hard_predictions(random, actual)]
        tables = {
            name: {
                "n": size,
                "rows": {f"M{at}": rounded(random, row) for at, row in enumerate(scores)},
                "n_runs": count,
                "runs": {"S": rounded(random, summary)},
            }
            for name in "AB"
        }
        findings = checked({"samples": {"total": 4 * size}, "tables": tables}, values)
        assert [f.evidence for f in findings if f.status != "clear"] == [], seed


def test_correct_means_over_folds_pass_once_pooled_is_lifted():
    flagged = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        folds = [random.normal(0, random.uniform(1, 5), 20) for _ in range(5)]
        scores = [true_scores(own, own + random.standard_t(2, 20)) for own in folds]
        row = {name: f"{np.mean([own[name] for own in scores]):.4f}" for name in scores[0]}
        claim = {"tables": {"A": {"n": 100, "rows": {"M": row}}}}
        flagged += "found" in statuses(claim)
        assert statuses(claim | {"lift": "pooled"}) == {"clear"}
    assert flagged == 30


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("rows: {M: {rmse: 2.0, mse: 4.4}}", "square of RMSE"),
        ("rows: {M: {rmse: 2.0, mae: 2.2}}", "MAE cannot exceed"),
        ("rows: {M: {mse: 4.0, mae: 2.2}}", "MAE cannot exceed"),
        ("rows: {M: {mae: 2.0, mbe: -2.2}}", "size of MBE"),
        ("rows: {M: {rmse: -1.0}}", "cannot be negative"),
        ("rows: {M: {r2: 1.02}}", "at most 1"),
        ("n: 16, rows: {M: {rmse: 4.20, mae: 1.00}}", "4.00 for 16 rows"),
        ("n: 16, rows: {M: {rmse: 3.50, mae: 1.00, mbe: 0.00}}", "n (MAE² + MBE²) / 2"),
        ("rows: {M: {r: 0.90, r2: 0.85}}", "cannot exceed r²"),
        ("rows: {M: {r: -0.90, nse: 0.50}}", "negative r"),
        ("rows: {M: {r: 0.900, r2: 0.800, rmse: 1.00, mbe: 0.80}}", "Bias lowers"),
        ("rows: {M: {r2: 0.70, nse: 0.80}}", "at least NSE"),
        ("rows: {M: {rmse: 1.00, r2: 0.75}, N: {rmse: 2.00, r2: 0.75}}", "2 for M and 4 for N"),
        ("runs: {M: {best: 0.9, mean: 1.2, worst: 0.5}}", "lies between"),
        ("n_runs: 4, runs: {M: {best: 1.00, mean: 1.10, worst: 2.00}}", "1/4 of their range"),
        ("runs: {M: {best: 1.00, worst: 2.00, sd: 0.80}}", "at most 0.707"),
        ("n_runs: 8, runs: {M: {best: 1.00, worst: 2.00, sd: 0.20}}", "at least their range"),
    ],
)
def test_a_broken_relation_is_found_and_named(table, words):
    (finding,) = checked(f"tables: {{T: {{{table}}}}}")
    assert finding.status == "found"
    assert words in finding.evidence


@pytest.mark.parametrize(
    ("table", "assumption"),
    [
        ("rows: {M: {rmse: 2.0, mse: 4.4}}", "pooled"),
        ("rows: {M: {rmse: 2.0, mae: 2.2}}", "one_scale"),
        ("rows: {M: {r: 0.90, r2: 0.85}}", "r2_from_sse"),
        ("rows: {M: {rmse: 1.00, r2: 0.75}, N: {rmse: 2.00, r2: 0.75}}", "one_test_set"),
    ],
)
def test_a_finding_states_an_assumption_that_the_claim_can_lift(table, assumption):
    (finding,) = checked(f"tables: {{T: {{{table}}}}}")
    assert assumption in " ".join(finding.assumptions)
    assert "found" not in statuses(f"tables: {{T: {{lift: {assumption}, {table}}}}}")


def test_r_squared_that_is_the_square_of_r_is_accepted():
    rows = "{M: {rmse: 1.00, r: 0.900, r2: 0.810}, N: {rmse: 3.00, r: 0.800, r2: 0.640}}"
    assert statuses(f"tables: {{T: {{rows: {rows}}}}}") == {"clear"}
    assert statuses("tables: {T: {rows: {M: {r: 0.900, r2: 0.810, nse: 0.62}}}}") == {"clear"}


def test_the_ratio_is_held_to_the_largest_n_that_the_claim_allows():
    claim = "samples: {total: 100, test: 16}\ntables: {T: {rows: {M: {rmse: %s, mae: 1.00}}}}"
    found = [statuses(claim % rmse) for rmse in ("3.90", "9.00", "10.5")]
    assert found == [{"clear"}, {"needs_judgement"}, {"found"}]


def test_tables_share_a_variance_only_at_one_horizon():
    claim = (
        "samples: {test: 50}\n"
        "tables: {A: {rows: {M: {rmse: 1.0, r2: 0.75}}}, B: {%s rows: {M: {rmse: 3.0, r2: 0.75}}}}"
    )
    assert "found" in statuses(claim % "")
    assert "found" not in statuses(claim % "horizon: 2,") | statuses(
        claim % "lift: shared_test_set,"
    )


@pytest.mark.parametrize(
    ("first", "samples", "status"),
    [
        ("A", {}, "needs_judgement"),
        ("A", {"test": 50}, "found"),
        ("Train", {}, "needs_judgement"),
        ("Training set", {"test": 50}, "needs_judgement"),
    ],
)
def test_tables_must_share_a_variance_only_on_one_test_set(first, samples, status):
    tables = {
        name: {"rows": {"M": {"rmse": rmse, "r2": "0.750"}}}
        for name, rmse in ((first, "5.00"), ("Test", "4.50"))
    }
    assert statuses({"samples": samples, "tables": tables}) == {status}


def test_a_percentage_without_its_sign_gets_a_hint():
    (finding,) = checked("tables: {T: {rows: {M: {r2: 91.6}}}}")
    assert finding.evidence.endswith("write 91.6%.")


@pytest.mark.parametrize(("score", "remedy"), [("mape", "Leave any other out"), ("MAE", '"mae"')])
def test_an_unknown_score_is_not_taken_for_another(score, remedy):
    with pytest.raises(InputError, match=remedy):
        checked({"tables": {"T": {"rows": {"M": {score: "3.2"}}}}})


def test_the_usual_scalings_are_tried_before_the_data_contradicts_a_figure():
    values = np.random.default_rng(0).normal(500, 100, 200)
    claim = "tables: {T: {n: 100, rows: {M: {rmse: %s, r2: 0.75}}}}\n"
    assert statuses(claim % "0.50", values) == {"clear"}
    assert statuses(claim % "0.50" + "target: {scale: original}", values) == {"found"}
    assert statuses(claim % "0.00050", values) == {"found"}
    assert statuses(claim % "50.0" + "target: {scale: original, min: 0, max: 90.0}") == {"found"}


@pytest.mark.parametrize(
    ("sizes", "status"),
    [
        ("total: 100, train: 80, test: 30", "found"),
        ("total: 100, train: 80, validation: 10, test: 20", "clear"),
        ("total: 100, train: 70, test: 20", "clear"),
        ("total: 100, test: 20, test_share: 30%", "found"),
        ("total: 100, test: 20, test_share: 20%", "clear"),
    ],
)
def test_split_sizes_must_add_up(sizes, status):
    assert statuses(f"samples: {{{sizes}}}") == {status}


def test_a_lone_figure_is_not_checked():
    assert statuses("tables: {T: {rows: {M: {rmse: 1.0}}}}") == {"not_checked"}
