"""Regression from a formula and a data frame."""

from huberfit._utils.extras import require_extra

with require_extra("tables"):
    from huberfit.formula.anova import Anova
    from huberfit.formula.fitting import fit_formula
    from huberfit.formula.model import FormulaModel

__all__ = ["Anova", "FormulaModel", "fit_formula"]
