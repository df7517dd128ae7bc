import itertools
import json
import pickle

import numpy as np
import pytest

from outsample.data_contracts.errors import InputError
from outsample.optimizers.space import Space

MIXED = {
    "kernel": ["rbf", None, 3, [8, 4]],
    "rate": {"low": 0.001, "high": 10, "log": True},
    "shift": {"low": -2, "high": 6},
    "depth": {"low": -1, "high": 2, "integer": True},
    "trees": {"low": 5, "high": 500, "log": True, "integer": True},
}


def candidates(space, points):
    return [space.candidate(code) for code in space.codes(np.array(points, dtype=float))]


def test_the_corners_and_centre_of_the_cube_are_the_ends_and_middle_of_each_range():
    low, middle, high = candidates(Space.of_settings(MIXED), [[0] * 5, [0.5] * 5, [1] * 5])
    assert list(low.values()) == ["rbf", pytest.approx(0.001), -2, -1, 5]
    assert list(middle.values()) == [3, pytest.approx(0.1), 2, 1, 50]
    assert list(high.values()) == [[8, 4], pytest.approx(10), 6, 2, 500]


def test_rounding_never_takes_a_value_out_of_its_range():
    for low, high in np.sort(np.random.default_rng(0).lognormal(0, 5, (200, 2))).tolist():
        for log in (False, True):
            space = Space.of_settings({"x": {"low": low, "high": high, "log": log}})
            assert all(low <= found["x"] <= high for found in candidates(space, [[0], [1]]))


def test_candidates_are_plain_values_that_do_not_share_lists():
    space = Space.of_settings(MIXED)
    (found,) = candidates(space, [[1] * 5])
    assert [type(value) for value in found.values()] == [list, float, float, int, int]
    found["kernel"].append(2)
    assert candidates(space, [[1] * 5])[0]["kernel"] == [8, 4]


def test_choices_and_integers_are_equally_likely():
    space = Space.of_settings({name: MIXED[name] for name in ("kernel", "depth")})
    line = (np.arange(400) + 0.5) / 400
    for column in space.codes(np.column_stack([line, line])).T:
        assert np.unique(column, return_counts=True)[1].tolist() == [100] * 4


def test_everything_is_the_product_of_the_entries():
    space = Space.of_settings({name: MIXED[name] for name in ("kernel", "depth", "trees")})
    expected = list(itertools.product(MIXED["kernel"], range(-1, 3), range(5, 501)))
    assert [tuple(space.candidate(code).values()) for code in space.everything()] == expected
    assert (space.dimensions, space.size) == (3, len(expected))
    assert np.array_equal(space.codes(space.points(space.everything())), space.everything())


def test_points_undoes_codes_on_real_ranges():
    space = Space.of_settings(MIXED)
    codes = space.codes(np.random.default_rng(0).random((500, 5)))
    assert space.size is None
    assert space.codes(space.points(codes)) == pytest.approx(codes)


def test_the_feature_space_is_every_subset_but_the_empty_one():
    space = Space.of_features("abcd")
    subsets = [list(bits) for bits in itertools.product([False, True], repeat=4) if any(bits)]
    assert space.everything().tolist() == subsets
    assert space.size == 15
    drawn = space.codes(np.random.default_rng(0).random((2000, 4)))
    assert np.unique(drawn, axis=0).tolist() == subsets
    assert Space.of_features(map(str, range(200))).size == 2**200 - 1


def test_a_feature_is_in_from_one_half_or_if_it_is_the_nearest_to_that():
    found = candidates(Space.of_features("abc"), [[0.5, 0.49, 1], [0.1, 0.3, 0.2], [0, 0, 0]])
    assert json.dumps(found[0]) == '{"a": true, "b": false, "c": true}'
    assert [[name for name in one if one[name]] for one in found[1:]] == [["b"], ["a"]]


def test_a_used_space_survives_pickling():
    space, points = Space.of_settings(MIXED), [[0.3] * 5]
    before = candidates(space, points)
    assert candidates(pickle.loads(pickle.dumps(space)), points) == before


def test_one_and_one_point_zero_are_different_choices():
    assert Space.of_settings({"max_features": [1, 1.0]}).size == 2


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (3, "space.C is 3. Give a list"),
        ("rbf", "space.C is 'rbf'. Give a list"),
        ([], r"space.C is \[\]"),
        ([1, 2, 1], "choice 1 twice"),
        ({"low": 1, "hihg": 2}, 'unknown key "hihg". Did you mean "high"'),
        ({"low": 1}, "has no high"),
        ({"low": "a", "high": 2}, "space.C.low is 'a'"),
        ({"low": 1, "high": float("inf")}, "space.C.high is inf"),
        ({"low": 2, "high": 1}, "from 2 to 1"),
        ({"low": 2, "high": 2}, r"fix the value as \[2\]"),
        ({"low": 0, "high": 1, "log": True}, "Start above 0"),
        ({"low": 1, "high": 2, "log": "yes"}, "true or false"),
        ({"low": 0.5, "high": 3, "integer": True}, "whole number"),
        ({"low": 0, "high": 1e30, "integer": True}, "whole number below"),
    ],
)
def test_a_bad_entry_is_named_with_its_remedy(entry, message):
    with pytest.raises(InputError, match=message):
        Space.of_settings({"C": entry})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Space.of_settings({}), "Name the settings"),
        (lambda: Space.of_settings(["C"]), "Name the settings"),
        (lambda: Space.of_features([]), "no features"),
        (lambda: Space.of_features("aba"), "'a' is named twice"),
        (lambda: Space.of_settings(MIXED).everything(), "a real range cannot be listed"),
        (lambda: Space.of_features(map(str, range(30))).everything(), "1,073,741,823 candidates"),
    ],
)
def test_a_space_that_cannot_be_built_or_listed_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
