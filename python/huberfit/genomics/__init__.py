"""Workflows on expression matrices and genotype files. Each is also a command."""

from importlib.util import find_spec

import lazy_loader

from huberfit._utils.extras import require_extra

# Checked before huberfit._tables would name the tables extra, which this one includes.
with require_extra("genomics"):
    for _name in ["pandas", "pyarrow", "isal"]:
        if not find_spec(_name):
            raise ModuleNotFoundError(name=_name)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
