"""Generated tables for the audit's data checks, clean or with one planted leak.

A clean table has real skill, and no true effect of time or group. A planted one is a table of the
same sort with one thing changed. The seed picks the variant, the size and the strength.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from outsample.audit.checks.finding import Finding
from outsample.audit.data import audit_data
from outsample.data_contracts.dataset import Dataset
from outsample.execution.workspace import Workspace

Random = np.random.Generator


@dataclass(frozen=True)
class Generated:
    frame: pd.DataFrame
    """The target is `y`."""
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def audit(self) -> list[Finding]:
        return audit_data(Dataset(target=("y",), **self.roles), Workspace(self.frame))


def _size(random: Random) -> int:
    return int(np.exp(random.uniform(np.log(200), np.log(3000))))


def _noisy(random: Random, signal, r2: float):
    return signal + random.normal(0, np.std(signal) * np.sqrt(1 / r2 - 1), len(signal))


def _columns(values) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x")


def plain(random: Random, n: int) -> pd.DataFrame:
    """Correlated measurements, and a target with a bend and an interaction."""
    p = random.integers(4, 13)
    x = random.normal(size=(n, p)) + random.uniform(0, 0.7) * random.normal(size=(n, 1))
    signal = x @ random.normal(size=p) + 0.5 * x[:, 0] * x[:, 1] + np.abs(x[:, 2])
    return _columns(x).assign(y=_noisy(random, signal, random.uniform(0.4, 0.85)))


def strong(random: Random, n: int) -> pd.DataFrame:
    """One to three honest predictors that explain 85% to 94% of the target."""
    x, k = random.normal(10, 2, size=(n, 6)), random.integers(1, 4)
    signal = x[:, :k] @ random.uniform(1, 3, k)
    return _columns(x).assign(y=_noisy(random, signal, random.uniform(0.85, 0.94)))


def few_valued(random: Random, n: int) -> pd.DataFrame:
    """Related ratings, whose rows have many twins by chance. The target is rounded or binary."""
    p, top = random.integers(3, 8), random.integers(1, 5)
    latent = random.normal(size=(n, p)) + random.normal(size=(n, 1))
    x = np.clip(np.round(top / 2 + latent * top / 4), 0, top).astype(int)
    y = _noisy(random, x @ random.uniform(0.5, 1.5, p), random.uniform(0.5, 0.8))
    targets = [y.round(), y.round(1), (y > np.median(y)).astype(int), np.maximum(y - y.mean(), 0)]
    return _columns(x).assign(y=targets[random.integers(4)])


def messy(random: Random, n: int) -> pd.DataFrame:
    """With a row label, free text, a category that matters, whole numbers and gaps."""
    frame, kind, age = plain(random, n), random.integers(5, size=n), random.integers(18, 80, n)
    frame["y"] += frame["y"].std() * (0.4 * random.normal(size=5)[kind] + (age - 50) / 40)
    frame["x1"] = frame["x1"].mask(random.random(n) < 0.15)
    notes = [f"note {word:x}" for word in random.integers(10**9, size=n)]
    return frame.assign(id=np.arange(n), note=notes, kind=np.array(list("abcde"))[kind], age=age)


def skewed(random: Random, n: int) -> pd.DataFrame:
    x = random.normal(size=(n, 5))
    y = np.exp(0.4 * _noisy(random, x[:, :3].sum(axis=1), random.uniform(0.7, 0.9)))
    return _columns(np.exp(0.5 * x)).assign(y=y)


def binary(random: Random, n: int) -> pd.DataFrame:
    frame = strong(random, n)
    return frame.assign(y=(frame["y"] > frame["y"].quantile(random.uniform(0.5, 0.8))).astype(int))


TABLES = [plain, strong, few_valued, messy, skewed, binary]


def _any_table(random: Random, seed: int) -> pd.DataFrame:
    return TABLES[seed % len(TABLES)](random, _size(random))


def missing_code(random: Random, seed: int, planted: bool) -> Generated:
    frame = _any_table(random, seed)
    if planted:
        rows = random.choice(len(frame), max(int(len(frame) * random.uniform(0.01, 0.2)), 3), False)
        frame.loc[rows, random.choice(["x0", "y"])] = random.choice([-999, -9999, 9999, -99])
    return Generated(frame)


FORMULAS: dict[str, Callable] = {
    "other units": lambda a, b, c, k: 1.8 * a + 32,
    "sum": lambda a, b, c, k: a + b + c,
    "linear": lambda a, b, c, k: 0.55 * a - 0.45 * b,
    "ratio": lambda a, b, c, k: a / b,
    "product": lambda a, b, c, k: (a - a.mean()) * b,
    "product and ratio": lambda a, b, c, k: a * b / c,
    "sum over a column": lambda a, b, c, k: (a + b) / c,
    "over a sum": lambda a, b, c, k: a / (b + c),
    "product and sum": lambda a, b, c, k: a * b - 4 * c,
    "power": lambda a, b, c, k: a / b**2,
    "factor per category": lambda a, b, c, k: k * a,
    "product per category": lambda a, b, c, k: k * a * b,
    "constant per category": lambda a, b, c, k: k,
    "logarithm": lambda a, b, c, k: np.log(a),
    "S curve": lambda a, b, c, k: np.tanh(2 * (a - a.mean()) / a.std()),
}


def target_restated(random: Random, seed: int, planted: bool) -> Generated:
    frame = _any_table(random, seed)
    n, variant = len(frame), seed % (len(FORMULAS) + 4)
    a, b, c = random.lognormal(1.5, random.uniform(0.2, 0.6), (3, n))
    level = random.integers(4, size=n)
    frame = frame.assign(a=a, b=b, c=c, fuel=np.array(list("DEXZ"))[level])
    if not planted:
        return Generated(frame)
    if variant < len(FORMULAS):
        y = list(FORMULAS.values())[variant](a, b, c, random.permutation([16, 20, 23, 27.0])[level])
        spread = np.subtract(*np.quantile(y, [0.75, 0.25])) / 1.35
        return Generated(frame.assign(y=y + random.normal(0, random.uniform(0, 0.05) * spread, n)))
    if variant == len(FORMULAS):
        return Generated(frame.assign(y=(a > np.median(a)).astype(int)))
    y, spoilt = plain(random, n)["y"], random.random(n) < random.uniform(0.03, 0.3)
    if variant > len(FORMULAS) + 1:  # A copy with its gaps filled, or with slips of unit.
        copy = 2 * y + 10 + random.normal(0, 0.02 * y.std(), n)
        other = random.choice([0, copy.mean()]) if variant % 2 else 100 * copy
        return Generated(frame.assign(y=y, copy=copy.mask(spoilt, other)))
    return Generated(frame.assign(y=y, grade=pd.qcut(y, random.integers(3, 9), labels=False)))


def duplicates(random: Random, seed: int, planted: bool) -> Generated:
    frame = _any_table(random, seed)
    if not planted:
        return Generated(frame)
    ratings = TABLES[seed % len(TABLES)] is few_valued
    if ratings:  # Copies of few-valued rows can be told only by a finer target.
        frame["y"] += random.normal(0, 0.1, len(frame))
    copies = frame.sample(frac=random.uniform(0.08, 0.5), random_state=random)
    if not ratings and random.random() < 0.5:
        for name in copies.filter(like="x"):
            copies[name] += random.normal(0, 0.01 * frame[name].std(), len(copies))
    elif not ratings and frame["y"].nunique() > 2 and random.random() < 0.5:
        copies["y"] += random.normal(0, 0.01 * frame["y"].std(), len(copies))
    frame = pd.concat([frame, copies]).sample(frac=1, random_state=random, ignore_index=True)
    return Generated(frame.assign(id=np.arange(len(frame))))


def group_overlap(random: Random, seed: int, planted: bool) -> Generated:
    """Subjects under a declared label, a telling name, or a name that says nothing."""
    n = _size(random)
    count = int(random.integers(20, n // 6))
    frame, subject = plain(random, n), random.integers(count, size=n)
    if planted:
        effect = random.normal(size=count)[subject]
        frame["y"] += frame["y"].std() * random.uniform(0.7, 1.5) * effect
    if random.random() < 0.5:
        frame[["height", "weight"]] = random.normal(size=(count, 2))[subject]
    name = ["g", "patient_id", "code", "g"][seed % 4]
    frame[name] = subject if random.random() < 0.5 else [f"S{one}" for one in subject]
    return Generated(frame, {"group": ("g",)} if name == "g" else {})


def _ar(random: Random, n: int, phi: float):
    from scipy.signal import lfilter

    return lfilter([1], [1, -phi], random.normal(size=n + 200))[200:]


def _dates(n: int):
    return pd.date_range("2015-01-01", periods=n).strftime("%Y-%m-%d")


def temporal(random: Random, seed: int, planted: bool) -> Generated:
    """A level that wanders beside a slow input, a relation that drifts, or a level that jumps."""
    n = _size(random)
    frame, clock = plain(random, n), np.linspace(0, 1, n)
    size = frame["y"].std() * random.uniform(1, 2)
    if planted and seed % 3 == 0:
        walk = random.normal(size=n).cumsum()
        frame["y"] += size * (walk - walk.mean()) / walk.std()
        frame["slow"] = clock + random.normal(0, 0.005, n)
    elif planted and seed % 3 == 1:
        frame["y"] += 4 * size * clock**2 * frame["x0"]
    elif planted:
        frame["y"] += size * (random.permutation(12) / 3.5)[np.minimum(clock * 12, 11).astype(int)]
    frame["date"] = _dates(n)
    if random.random() < 0.5:
        frame = frame.sample(frac=1, random_state=random)
    return Generated(frame, {"time": ("date",)} if seed % 2 else {})


def no_skill(random: Random, seed: int, planted: bool) -> Generated:
    """A table whose target is shuffled, or a random walk, alone or beside its lags."""
    if seed % 2:
        frame = _any_table(random, seed // 2)
        return Generated(frame.assign(y=random.permutation(frame["y"])) if planted else frame)
    n = _size(random)
    if seed % 6 == 0:  # In the clean table, a column of the same row moves the target.
        x = random.normal(size=n)
        y = pd.Series((random.normal(size=n) + (not planted) * random.uniform(0.7, 2) * x).cumsum())
        frame = pd.DataFrame({"date": _dates(n), "y": y, "x": x, "lag": y.shift()})
        return Generated(frame, {"time": ("date",)})
    if planted:
        y = (random.normal(size=n) + random.uniform(0, 0.3)).cumsum()
    elif seed % 4:
        y = _ar(random, n, random.uniform(0.55, 0.8)).cumsum()
    else:
        y = _ar(random, n, random.uniform(0, 0.4)) + 2 * np.sin(np.arange(n) * 2 * np.pi / 7)
    return Generated(pd.DataFrame({"date": _dates(n), "y": y}), {"time": ("date",)})


def trending(seed: int) -> Generated:
    """Series that share a trend and nothing else, with a time that is declared, present or not."""
    random = np.random.default_rng([seed, 99])
    n, p = int(np.exp(random.uniform(np.log(20), np.log(2000)))), random.integers(2, 10)
    clock, noise = np.linspace(0, 1, n)[:, None], random.normal(size=(n, p))
    size = 10 ** random.uniform(-3.5, -1.5)
    values = [
        clock + size * noise,
        np.exp(clock * random.uniform(1, 4, p) + size * noise),
        (noise + random.uniform(0.5, 4)).cumsum(axis=0),
        random.exponential(size=(n, p)).cumsum(axis=0),
        np.exp((0.3 * noise + 1).cumsum(axis=0) * 3 / n),
    ][seed % 5] * random.uniform(1, 100, p)
    frame = _columns(values[:, 1:]).assign(y=values[:, 0])
    if seed % 3 == 0:
        return Generated(frame)
    frame = frame.assign(date=_dates(n)).sample(frac=1, random_state=random)
    return Generated(frame, {"time": ("date",)} if seed % 3 == 1 else {})


GENERATORS = [missing_code, target_restated, duplicates, group_overlap, temporal, no_skill]


def generate(check: str, seed: int, planted: bool) -> Generated:
    place = [generator.__name__ for generator in GENERATORS].index(check)
    return GENERATORS[place](np.random.default_rng([seed, place]), seed, planted)


FAMILIES: dict[str, Callable[[int, bool], list[Finding]]] = {
    name: lambda seed, planted, name=name: generate(name, seed, planted).audit()
    for name in (generator.__name__ for generator in GENERATORS)
}
