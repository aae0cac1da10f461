"""Formulas and the encoding of table columns as a model matrix."""
