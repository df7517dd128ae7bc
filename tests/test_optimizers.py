import itertools
import subprocess
import sys
from collections import Counter
from importlib.resources import files

import numpy as np
import pytest
import yaml
from hydra.utils import get_object
from scipy.stats import wilcoxon

from outsample.data_contracts.errors import InputError
from outsample.optimizers.loop import minimise
from outsample.optimizers.space import Space

CONFIGS = {
    path.name.removesuffix(".yaml"): yaml.safe_load(path.read_text(encoding="utf-8"))
    for path in (files("outsample.conf") / "optimizer").iterdir()
    if path.name.endswith(".yaml") and path.name != "none.yaml"
}
ALL = sorted(CONFIGS)
TEN = ["fboa", "hho", "gwo", "sca", "firefly", "ga", "woa", "tsa", "sao", "jaya"]
MIXED = Space.of_settings(
    {
        "kernel": ["rbf", "linear", None],
        "C": {"low": 0.01, "high": 100, "log": True},
        "depth": {"low": 1, "high": 9, "integer": True, "log": True},
    }
)
SPACES = {
    "mixed": MIXED,
    "features": Space.of_features("abcdef"),
    "single": Space.of_features("a"),
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def build(name, space, budget, seed=0, **overrides):
    settings = {key: value for key, value in CONFIGS[name].items() if key != "about"} | overrides
    return get_object(settings.pop("_target_"))(space, budget, seed, **settings)


def bowl(codes):
    return ((codes - 0.7) ** 2).sum(axis=1)


def search(name, space, budget, seed=0, loss=bowl):
    return minimise(build(name, space, budget, seed), space, loss, budget)


def box(dimensions, low=-100, high=100):
    return Space.of_settings({f"x{i}": {"low": low, "high": high} for i in range(dimensions)})


class Scripted:
    """A user's plain class, which asks for the given batches."""

    def __init__(self, *batches):
        self.batches, self.told = iter(batches), []

    def ask(self):
        return next(self.batches)

    def tell(self, losses):
        self.told.append(losses.tolist())


def test_the_loop_counts_repeats_evaluates_them_once_and_cuts_the_last_batch():
    space, calls = Space.of_settings({"x": list("abcde")}), []
    a, b, c, d, e = [0.1], [0.3], [0.5], [0.7], [0.9]
    optimizer = Scripted([c, a, [0.55]], [a, c], [b, c, b], [d, e])

    def loss(codes):
        calls.append(codes[:, 0].tolist())
        return np.array([7, np.nan, 8, 5, 0])[codes[:, 0]]

    trace = minimise(optimizer, space, loss, budget=9)
    assert calls == [[2, 0], [1], [3]]
    assert optimizer.told == [[8, 7, 8], [7, 8], [np.inf, 8, np.inf]]
    assert trace.losses.tolist() == [8, 7, np.inf, 5]
    assert trace.first.tolist() == [1, 2, 6, 9]
    assert trace.counts.tolist() == [4, 2, 2, 1]
    assert trace.convergence().tolist() == [8, 7, 7, 7, 7, 7, 7, 7, 5]
    assert space.candidate(trace.codes[trace.best]) == {"x": "d"}


@pytest.mark.parametrize("space", [*SPACES.values(), Space.of_features(map(str, range(200)))])
def test_the_trace_is_what_counting_one_by_one_gives(space):
    rng = np.random.default_rng(0)
    pool = rng.random((60, space.dimensions))
    batches = [np.asfortranarray(rng.choice(pool, rng.integers(1, 20))) for _ in range(50)]
    asked = [tuple(code) for code in space.codes(np.concatenate(batches))[:200]]
    counts = Counter(asked)
    trace = minimise(Scripted(*batches), space, bowl, 200)
    assert list(map(tuple, trace.codes)) == list(counts)
    assert trace.counts.tolist() == list(counts.values())
    assert trace.first.tolist() == [asked.index(code) + 1 for code in counts]
    assert trace.convergence() == pytest.approx(np.minimum.accumulate(bowl(np.array(asked))))


def test_minus_infinity_is_a_failure_and_not_the_best():
    trace = minimise(Scripted([[0.1], [0.9]]), box(1), lambda codes: [-np.inf, 3], 2)
    assert (trace.best, trace.losses.tolist()) == (1, [np.inf, 3])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.empty((0, 2)), r"shape \(0, 2\)"),
        ([0.5, 0.5], r"shape \(2,\)"),
        ([[0.5] * 3], r"shape \(1, 3\)"),
        ([[0.5, np.nan]], "coordinate nan"),
        ([[0.5, 1.5]], "coordinate 1.5"),
        ([[-0.1, 0.5]], "coordinate -0.1"),
        (None, "returned None"),
        ([{"x0": 1}], "not an array of numbers"),
        ([[0.5], [0.5, 0.5]], "not an array of numbers"),
    ],
)
def test_a_bad_batch_is_refused_with_the_optimizers_name(answer, message):
    with pytest.raises(InputError, match=rf"Scripted.ask\(\).*{message}"):
        minimise(Scripted(answer), box(2), bowl, 10)


def test_a_loss_of_the_wrong_shape_is_not_broadcast():
    with pytest.raises(ValueError, match="one number for each"):
        search("random", box(2), 10, loss=lambda codes: 1.0)


@pytest.mark.parametrize("budget", [0, -1, 2.5, True, "60"])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(InputError, match="The budget is"):
        build("gwo", MIXED, budget)
    with pytest.raises(InputError, match="The budget is"):
        minimise(Scripted(), MIXED, bowl, budget)


@pytest.mark.parametrize("name", ALL)
class TestEveryOptimizer:
    @pytest.mark.parametrize("kind", SPACES)
    @pytest.mark.parametrize("budget", [1, 7, 41])
    def test_spends_exactly_the_budget_and_evaluates_nothing_twice(self, name, kind, budget):
        seen = []

        def loss(codes):
            seen.extend(map(tuple, codes))
            return bowl(codes)

        trace = search(name, SPACES[kind], budget, loss=loss)
        assert trace.counts.sum() == budget
        assert len(seen) == len(set(seen)) == len(trace.losses)

    def test_depends_on_the_seed_alone(self, name):
        space = SPACES["features"]
        one, again, other = (search(name, space, 30, seed).codes for seed in (2**63, 2**63, 1))
        assert np.array_equal(one, again)
        assert not np.array_equal(one, other)

    @pytest.mark.parametrize("limit", [-np.inf, 0])
    def test_carries_on_when_all_or_half_of_the_space_fails(self, name, limit):
        def loss(codes):
            return np.where(codes[:, 0] < limit, bowl(codes), np.nan)

        trace = search(name, box(2), 60, loss=loss)
        assert np.array_equal(np.isfinite(trace.losses), trace.codes[:, 0] < limit)
        assert np.isfinite(trace.losses[trace.best]) == (limit == 0)
        assert len(trace.losses) > 20

    def test_uses_only_the_order_of_losses_and_not_their_units(self, name):
        plain = search(name, MIXED, 40)
        rescaled = search(name, MIXED, 40, loss=lambda codes: bowl(codes) * 2.0**-40)
        assert np.array_equal(plain.codes, rescaled.codes)

    def test_has_a_description_and_the_defaults_of_its_code(self, name):
        bare = get_object(CONFIGS[name]["_target_"])(MIXED, 40, 0)
        assert np.array_equal(minimise(bare, MIXED, bowl, 40).codes, search(name, MIXED, 40).codes)
        assert 0 < len(CONFIGS[name]["about"]) <= 80

    def test_refuses_a_bad_value_of_any_setting(self, name):
        for key in CONFIGS[name].keys() - {"about", "_target_"}:
            for value in (-1, "many", float("nan")):
                with pytest.raises(InputError, match=f"optimizer.{key} is"):
                    build(name, MIXED, 40, **{key: value})
        with pytest.raises(InputError, match='no setting "speed"'):
            build(name, MIXED, 40, speed=1)


def test_a_mistyped_setting_gets_its_near_match():
    with pytest.raises(InputError, match='Did you mean "population"'):
        build("gwo", MIXED, 40, populaton=5)


@pytest.mark.parametrize("name", TEN)
def test_the_population_shrinks_with_the_budget_unless_it_is_given(name):
    assert [len(build(name, MIXED, budget).ask()) for budget in (20, 60, 15_000)] == [5, 6, 30]
    assert len(build(name, MIXED, 20, population=50).ask()) == 50
    assert minimise(build(name, MIXED, 30, population=3), MIXED, bowl, 30).counts.sum() == 30


def shifted_sphere_losses(name, budget, seeds, dimensions=10):
    def best(seed):
        optimum = np.random.default_rng([seed, 1]).uniform(-80, 80, dimensions)
        space = box(dimensions)
        return search(name, space, budget, seed, lambda x: ((x - optimum) ** 2).sum(1)).losses.min()

    return [best(seed) for seed in range(seeds)]


@pytest.fixture(scope="module")
def random_losses():
    return shifted_sphere_losses("random", 15_000, 30)


@pytest.mark.parametrize("name", TEN)
def test_each_of_the_ten_beats_random_search_on_the_shifted_sphere(name, random_losses):
    losses = shifted_sphere_losses(name, 15_000, 30)
    assert wilcoxon(losses, random_losses, alternative="less").pvalue < 0.05 / len(TEN)


def test_tpe_beats_random_search_on_a_small_budget():
    losses = [shifted_sphere_losses(name, 60, 10, dimensions=3) for name in ("tpe", "random")]
    assert wilcoxon(*losses, alternative="less").pvalue < 0.05


@pytest.mark.parametrize("name", ["gwo", "hho", "sca", "woa", "tsa"])
def test_the_pull_to_the_origin_is_to_the_middle_of_the_box(name):
    trace = search(name, box(10, 0, 200), 6_000, loss=lambda x: ((x - 100) ** 2).sum(1))
    assert trace.losses.min() < 1e-6


def test_tpe_prints_nothing_and_leaves_optunas_logging_as_it_was():
    program = """
import sys
from outsample.optimizers import loop, space, tpe
assert "optuna" not in sys.modules
bits = space.Space.of_features("abc")
loop.minimise(tpe.tpe(bits, 15, 0), bits, lambda codes: codes.sum(1), 15)
import optuna
assert optuna.logging.get_verbosity() == optuna.logging.INFO
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


DISCRETE = Space.of_settings(
    {"a": list("wxyz"), "b": {"low": 1, "high": 5, "integer": True, "log": True}, "c": [0, 1, 2]}
)


def test_grid_tries_everything_and_then_repeats():
    trace = search("grid", DISCRETE, 130)
    assert list(map(tuple, trace.codes)) == list(itertools.product(range(4), range(1, 6), range(3)))
    assert trace.counts.tolist() == [3] * 10 + [2] * 50


@pytest.mark.parametrize("budget", [2, 13, 59])
def test_grid_never_repeats_while_candidates_are_left(budget):
    assert len(search("grid", DISCRETE, budget).codes) == budget


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_larger_than_the_budget_is_covered_evenly(seed):
    space = Space.of_settings({name: [0, 1, 2, 3] for name in "abcde"})
    for column in search("grid", space, 32, seed).codes.T:
        assert np.bincount(column) == pytest.approx([8] * 4, abs=1)
    reals = search("grid", box(10), 64, seed).codes
    assert len(reals) == 64
    assert (reals == 50).sum(axis=0) == pytest.approx([32] * 10, abs=3)


def test_real_ranges_get_the_finest_even_grid_that_fits():
    space = Space.of_settings(
        {"k": [0, 1], "x": {"low": 0, "high": 8}, "y": {"low": 1, "high": 1e6, "log": True}}
    )
    expected = list(itertools.product([0, 1], [1, 3, 5, 7], [1e1, 1e3, 1e5]))
    assert search("grid", space, 25).codes == pytest.approx(np.array(expected))


def test_a_log_integer_range_that_fits_beside_a_real_one_is_tried_whole():
    assert set(search("grid", MIXED, 3 * 9 * 9).codes[:, 2]) == set(range(1, 10))
