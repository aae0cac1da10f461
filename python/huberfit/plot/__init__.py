"""Plots of fits. Each function draws on `ax`, or on a new figure, and returns the axes."""

from huberfit._utils.extras import require_extra

with require_extra("plot"):
    from huberfit.plot.association import manhattan, qq
    from huberfit.plot.diagnostics import diagnostics
    from huberfit.plot.path import cross_validation, path
    from huberfit.plot.residuals import residuals
    from huberfit.plot.sample_quality import sample_quality
    from huberfit.plot.volcano import volcano

__all__ = [
    "cross_validation",
    "diagnostics",
    "manhattan",
    "path",
    "qq",
    "residuals",
    "sample_quality",
    "volcano",
]
