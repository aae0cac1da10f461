"""The examples in the docs and docstrings run, and the demo prints the published fits."""

import doctest
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

import huberfit
from huberfit import _core
from huberfit.cli import main

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE_PATTERN = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE_PATTERN.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, request, tmp_path, monkeypatch):
    examples = EXAMPLE_PATTERN.findall(page.read_text())
    if any("DATA" in code for _, code in examples):
        monkeypatch.setenv("DATA", str(request.getfixturevalue("shared_data")))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    namespace = {"__name__": "example"}
    for language, code in examples:
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            process = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr


def test_docstring_examples_run():
    names = [module.name for module in pkgutil.walk_packages(huberfit.__path__, "huberfit.")]
    # An extension for another instruction set may not load, and __main__ runs the command line.
    excluded_prefixes = "huberfit._core.", "huberfit.__main__"
    source_names = [name for name in names if not name.startswith(excluded_prefixes)]
    results = [doctest.testmod(import_module(name)) for name in source_names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_demo_prints_the_published_stack_loss_fits():
    output = CliRunner().invoke(main, ["demo"], catch_exceptions=False).output
    assert f"Instruction set: {_core.level}" in output
    assert re.search(r"least squares\s+-39.920\s+0.716\s+1.295\s+-0.152", output)
    assert re.search(r'"mad"\s+-41.026\s+0.829\s+0.926\s+-0.128', output)
