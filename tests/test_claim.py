import re

import pytest

from outsample.audit.checks.figures import read_figure
from outsample.audit.claim import TEMPLATE, Claim, parse_claim, write_template
from outsample.data_contracts.errors import InputError


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("0.5", 0.45, 0.55),
        ("0.50", 0.495, 0.505),
        ("−.30", -0.305, -0.295),
        ("9.23e-4", 9.225e-4, 9.235e-4),
        ("9.23 × 10^−4", 9.225e-4, 9.235e-4),
        ("2,673.4", 2673.35, 2673.45),
        ("2700", 2650, 2750),
        ("2700.", 2699.5, 2700.5),
        ("91.6%", 0.9155, 0.9165),
        ("<0.001", 0, 0.001),
        ("0", -0.5, 0.5),
    ],
)
def test_a_figure_stands_for_all_that_rounds_to_it(text, low, high):
    figure = read_figure(text)
    assert (figure.low, figure.high) == pytest.approx((low, high), rel=2e-6)


@pytest.mark.parametrize("text", ["", "n/a", "0,52", "0,520", "1.2 ± 0.1", "nan", "1e999", "."])
def test_other_text_is_no_figure(text):
    assert read_figure(text) is None


def test_figures_keep_their_trailing_zeros():
    row = parse_claim("tables: {1: {rows: {No: {rmse: 4.10, r2: 0.830}}}}").tables["1"].rows["No"]
    assert (row.rmse.text, row.r2.text) == ("4.10", "0.830")


def test_the_template_is_an_empty_claim_and_its_examples_are_valid():
    text = TEMPLATE.read_text(encoding="utf-8")
    assert parse_claim(text) == Claim()
    filled = parse_claim(re.sub(r"(?m)^( +)# ", r"\1", text))
    assert list(filled.tables) == ["Table 2", "Table 3"]
    assert filled.protocol.models["Ridge"].model == "ridge"


def test_the_template_never_overwrites(tmp_path):
    (path := tmp_path / "claim.yaml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_template(path)
    assert path.read_text() == "mine"


def test_a_claims_lift_reaches_every_table():
    claim = parse_claim("lift: pooled\ntables: {A: {n: 5}, B: {lift: [one_scale]}}")
    assert [table.lift for table in claim.tables.values()] == [("pooled",), ("pooled", "one_scale")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tabels: {A: {n: 1}}", 'Did you mean "tables"'),
        ("tables: {A: {rows: {M: {rsme: 1}}}}", 'tables.A.rows.M.rsme". Did you mean "rmse"'),
        ("tables: {A: {rows: {M: {rmse: 1 ± 2}}}}", "one number as printed"),
        ("tables: {A: {rows: {M: {rmse: [1]}}}}", "one number as printed"),
        ("tables: {A: {rows: {M: {mse: 2,673.4}}}}", "A comma cuts a number short"),
        ("tables: {A: {rows: {M: {r: 1}, M: {r: 0}}}}", "only once"),
        ("tables: {A: {rows: {M: {r: 1}}, tests: {M vs N: {}}}}", 'no row "N"'),
        ("tables: {A: {rows: {M: {r: 1}}, tests: {M: {}}}}", "A vs B"),
        ("tables: {A: {rows: {Ridge: {r: 1}}}}\nprotocol: {models: {Rige: ridge}}", '"Ridge"'),
        ("protocol: {models: {M: {model: svr, setings: {C: 1}}}}", 'Did you mean "settings"'),
        ("generalises_to: new_period", 'Did you mean "new_periods"'),
        ("lift: [poled]", 'Did you mean "pooled"'),
        ("samples: {total: many}", "samples.total cannot be"),
        ("tables: [1, 2]", "tables cannot be"),
        ("format: 2", "Upgrade outsample"),
        ("a: [", "not valid YAML"),
        ("- 1", "keys and values"),
        ("about: &a x\nsource: *a", "alias"),
        ("protocol: {settings: {_target_: builtins.print}}", "cannot name code"),
        ("protocol: {models: {M: {settings: {a: [{_target_: builtins.print}]}}}}", "name code"),
        ("data: {settings: {source: {a: b}}}", "cannot set source"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_claim(text)
