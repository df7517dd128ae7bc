"""`missing_code`: find values such as −999 that stand for "missing"."""

from collections.abc import Collection, Sequence

import pandas as pd

from outsample.audit.checks.finding import Finding
from outsample.data_contracts.read import missing_codes
from outsample.data_contracts.wording import counted, listed


def mask_codes(
    frame: pd.DataFrame, columns: Sequence[str], accepted: Collection[float] = ()
) -> tuple[pd.DataFrame, list[Finding]]:
    """Replace missing-value codes, such as −999, with NaN in `columns`, and report them.

    Returns a copy of the frame and the findings: one per column that has such codes, or else a
    single `clear` one. The values in `accepted` are real, and are never taken for codes.
    """
    masked, findings = frame.copy(deep=False), []
    for name in columns:
        codes: list[float] = []
        # Taking one code away can uncover another.
        while more := [code for code in missing_codes(masked[name]) if code not in accepted]:
            codes += more
            masked[name] = masked[name].mask(masked[name].isin(more))
        if codes:
            count = int(frame[name].isin(codes).sum())
            rest = masked[name]
            evidence = (
                f'Column "{name}" holds {listed([f"{code:g}" for code in codes])} in '
                f"{counted(count, 'row')} of {len(frame):,}, while its other values run from "
                f"{rest.min():g} to {rest.max():g}. That looks like a code for a missing value. "
                f"Read as a number, it moves the column's mean from {rest.mean():.4g} to "
                f"{frame[name].mean():.4g}. The other checks treat it as missing."
            )
            figures = {"codes": codes, "rows": count}
            findings.append(Finding("missing_code", "found", evidence, (name,), figures=figures))
    clear = Finding("missing_code", "clear", "No column repeats a far-off value such as -999.")
    return masked, findings or [clear]
