"""Adaptive Huber regression and its robust relatives.

Names load on first use, so importing the package costs nothing.
"""

import threading

import lazy_loader

_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_IMPORT_LOCK = threading.RLock()
# `from huberfit import *` must not need the extras that the subpackages import.
__all__ = sorted(
    set(__all__)
    - {"datasets", "distributed", "genomics", "plot", "robust", "fit_formula", "FormulaModel"}
)


def __getattr__(name: str) -> object:
    # scikit-learn's modules import each other, so concurrent first imports can deadlock.
    with _IMPORT_LOCK:
        return _load_attribute(name)
