"""Huber regression with a lasso, elastic-net or concave penalty.

The estimators load on first use, so `objective` and `cross_validation` need no scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
