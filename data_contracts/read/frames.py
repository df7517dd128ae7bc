"""Tables that already have types: data frames and Parquet."""

import pandas as pd

from outsample.data_contracts.read.sheet import ReadOptions, Sheet, check_size


def from_frame(
    frame: pd.DataFrame, options: ReadOptions = ReadOptions(), name: str = "the table"
) -> Sheet:
    """A data frame with plain types and rows numbered from 1. The input is left as it is."""
    check_size(name, *frame.shape)
    keep = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    frame = frame.reset_index(drop=not keep).rename(columns=lambda label: str(label).strip())
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    if options.missing:
        frame = frame.mask(frame.isin(options.missing))
    frame = frame.astype({column: "str" for column in options.text if column in frame})
    return Sheet(name, frame, (), {}, ())
