"""Standard errors, tests and intervals for M-estimates with any loss."""

from huberfit.inference.bootstrap import Bootstrap
from huberfit.inference.mixin import InferenceMixin
from huberfit.inference.record import Inference
from huberfit.inference.results import Summary, WaldTest

__all__ = ["Bootstrap", "Inference", "InferenceMixin", "Summary", "WaldTest"]
