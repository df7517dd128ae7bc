"""Times written with an offset from UTC, which may change when the clocks do."""

from datetime import timedelta, timezone

import numpy as np
import pandas as pd

_CLOCK_END = r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?"
_OFFSET = r"Z|UTC|GMT|[+-]\d\d(?::?\d\d)?"
# One zone for each common rule of summer time. Offsets that follow it keep their local hours.
_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/St_Johns", "America/Halifax"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Asia/Jerusalem", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def has_offset(text: pd.Series) -> pd.Series:
    """Which values end in a time of day and an offset."""
    return text.str.contains(f"{_CLOCK_END} ?(?:{_OFFSET})$")


def split_offsets(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The wall-clock text and the offset text of values that all have an offset."""
    local = text.str.replace(f" ?(?:{_OFFSET})$", "", regex=True)
    ends = text.str[-6:]
    distinct = pd.Series(ends.dropna().unique())
    return local, ends.map(distinct.str.extract(f"({_OFFSET})$")[0].set_axis(distinct))


def with_offsets(local: pd.Series, offsets: pd.Series) -> pd.Series:
    """Zoned times from wall-clock times and their offsets from UTC, such as `+02:00`."""
    minutes = offsets.map({text: _minutes(text) for text in offsets.dropna().unique()})
    shift = (minutes.astype(float) * 60).astype("m8[s]")
    instants = (local - shift).dt.tz_localize("UTC")
    known = instants.dropna().index
    if minutes.nunique() > 1:
        for zone in _ZONES:
            if all(
                (instants[rows].dt.tz_convert(zone).dt.tz_localize(None) == local[rows]).all()
                for rows in (known[:: len(known) // 200 + 1], known)
            ):
                return instants.dt.tz_convert(zone)
        if (local[known] - local[known].dt.normalize()).nunique() == 1:
            return local  # the same hour of each local day: the offsets add nothing
    standard = timedelta(minutes=float(np.nan_to_num(minutes.min())))
    return instants.dt.tz_convert(timezone(standard))


def _minutes(offset: str) -> float:
    digits = offset[1:].replace(":", "")
    if not digits.isdigit():
        return 0
    minutes = 60 * int(digits[:2]) + int(digits[2:] or 0)
    return np.nan if minutes >= 24 * 60 else -minutes if offset[0] == "-" else minutes
