"""One design, any number of responses."""

from huberfit._utils.fdr import benjamini_hochberg
from huberfit.many.fit import ManyFits, fit_many

__all__ = ["ManyFits", "benjamini_hochberg", "fit_many"]
