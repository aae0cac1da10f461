"""Dates as predictors: the number of days since 1970-01-01."""

import re
from itertools import islice
from typing import Any

import numpy as np

from huberfit._tables.cells import MISSING_LABELS
from huberfit._tables.table import Table
from huberfit._utils.arrays import Floats

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:)")


def is_date_column(table: Table, name: str) -> bool:
    """Whether most values are ISO dates, so that any other value is an error, not a level."""
    if table.is_numeric(name):
        return False
    texts = list(islice((t for t in table.get_text(name) if t not in MISSING_LABELS), 2000))
    return 2 * sum(_ISO_DATE.match(text) is not None for text in texts) > len(texts)


def parse_days(table: Table, name: str) -> Floats:
    """Return NaN for a missing value."""
    import pandas as pd

    texts = pd.Series(table.get_text(name))
    days = convert_to_days(texts.where(texts.str.match(_ISO_DATE.pattern)))
    is_invalid = np.isnan(days) & ~texts.isin(MISSING_LABELS).to_numpy()
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"{table.describe_cell(row, name)}: {texts[row]!r} is not a date such as 2024-01-31"
        )
    return days


def convert_to_days(series: Any) -> Floats:
    """Convert a pandas series of dates or ISO text, with NaN for any other value."""
    import pandas as pd

    times = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
    elapsed = times.dt.tz_localize(None).to_numpy() - np.datetime64(0, "D")
    return np.asarray(elapsed / np.timedelta64(1, "D"))
