"""The `tau` argument, parsed once at the public call into a fixed value or a rule."""

from collections.abc import Collection
from enum import StrEnum

from huberfit._utils.validation import check_number


class TauRule(StrEnum):
    """A rule that estimates tau from the data. It prints as the string that users pass."""

    AUTO = "auto"
    MAD = "mad"
    TUNING_FREE = "tuning-free"
    TWO_STEP = "two-step"
    CV = "cv"
    LEPSKI = "lepski"

    __repr__ = str.__repr__


type ThresholdSpec = float | TauRule

# The rules that each family of estimators accepts.
DENSE_RULES = tuple(TauRule)
PENALISED_RULES = tuple(rule for rule in TauRule if rule is not TauRule.LEPSKI)
POOLED_RULES = tuple(rule for rule in TauRule if rule is not TauRule.CV)
SURROGATE_RULES = HOLDOUT_RULES = (TauRule.AUTO, TauRule.MAD, TauRule.TUNING_FREE)
BATCH_RULES = (TauRule.MAD, TauRule.TUNING_FREE)
SCAN_RULES = (TauRule.AUTO, TauRule.MAD)


def parse_tau(tau: object, rules: Collection[TauRule]) -> ThresholdSpec:
    """Return `tau` as one of `rules`, or as a positive float; inf means least squares."""
    if isinstance(tau, str) and tau in rules:
        return TauRule(tau)
    try:
        return check_number("tau", tau, ends="(]")
    except ValueError:
        names = ", ".join(map(repr, rules))
        raise ValueError(
            f"tau must be a positive number, inf or one of {names}, not {tau!r}"
        ) from None
