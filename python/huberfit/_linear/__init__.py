"""Data, residuals and base classes that the linear estimators share."""
