"""Loads the widest build of the C++ core that this CPU supports, or the one in HUBERFIT_LEVEL.

Each submodule of the extension becomes a submodule of this package, with a stub of the same name.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from huberfit._core import _cpu

usable_levels = [name for name in _cpu.levels() if find_spec(f"{__name__}._{name}")]
level = os.environ.get("HUBERFIT_LEVEL") or next(iter(usable_levels), "baseline")
if level not in usable_levels:
    raise ImportError(
        f"huberfit has no {level!r} build that runs on this CPU; "
        f"HUBERFIT_LEVEL may be one of {usable_levels}"
    )

for _name, _submodule in vars(import_module(f"{__name__}._{level}")).items():
    if isinstance(_submodule, ModuleType):
        sys.modules[f"{__name__}.{_name}"] = globals()[_name] = _submodule
