"""Estimators load on first use, which may happen in several threads at once."""

import subprocess
import sys

# Fails if two of the package's lazy imports overlap, which is when they can deadlock.
SCRIPT = """
import importlib, threading, time
from concurrent.futures import ThreadPoolExecutor
import huberfit

import_module, importing = importlib.import_module, set()

def record_import(name, package=None):
    importing.add(threading.get_ident())
    time.sleep(0.01 * name.startswith("huberfit"))
    assert len(importing) == 1
    try:
        return import_module(name, package)
    finally:
        importing.discard(threading.get_ident())

importlib.import_module = record_import
names = ["AdaptiveHuberRegressor", "HuberLasso", "KernelHuberRegressor", "MMRegressor"]
with ThreadPoolExecutor(len(names)) as pool:
    assert [cls.__name__ for cls in pool.map(lambda name: getattr(huberfit, name), names)] == names
"""


def test_first_use_from_several_threads_imports_one_at_a_time():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=120)
