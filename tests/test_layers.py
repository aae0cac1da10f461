"""Python imports and C++ includes follow the layer order of docs/architecture.md.

An order lists groups of components (directories or modules), lowest first. A component depends only
on components of earlier groups, or on others in its group without a cycle.
"""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PYTHON_ROOT, CPP_ROOT = ROOT / "python" / "huberfit", ROOT / "cpp"

PYTHON_ORDER = [
    "_core",
    "_utils",
    "_parallel",
    "_tables",
    "_formula",
    "leverage datasets",
    "_linear _residuals",
    "_calibration",
    "inference moments",
    "adaptive penalised robust kernel generalized classifier low_rank many distributed",
    "formula",
    "genomics/genotypes genomics/simulation",
    "genomics/samples",
    "genomics/association",
    "genomics/mixed_model",
    "genomics/regions",
    "genomics/genome_scan genomics/cis genomics/expression genomics/weights genomics/gene_tests",
    "genomics/__init__",
    "plot",
    "__init__",
    "cli",
    "__main__",
]
CPP_ORDER = [
    "base",
    "linalg",
    "loss",
    "stats",
    "design",
    "optimize",
    "penalty",
    "solvers/unpenalised",
    "solvers/penalised",
    "solvers/subsets solvers/kernel solvers/low_rank solvers/generalized",
    "batch",
    "association",
    "io",
    "bindings",
]


def get_python_source(module):
    """Return the file, relative to the package, that defines the dotted name `module`."""
    path = PYTHON_ROOT.joinpath(*module.split(".")[1:])
    for candidate in (path / "__init__.py", path.with_suffix(".py"), path.with_suffix(".pyi")):
        if candidate.is_file():
            return candidate.relative_to(PYTHON_ROOT)
    return get_python_source(module.rpartition(".")[0])


def list_python_imports():
    """Yield (importing file, imported file), including imports inside functions."""
    for path in PYTHON_ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                modules = [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            else:
                continue
            for module in modules:
                if module.partition(".")[0] == "huberfit":
                    yield path.relative_to(PYTHON_ROOT), get_python_source(module)


def list_cpp_includes():
    """Yield (including file, included file)."""
    for path in CPP_ROOT.rglob("*.[ch]pp"):
        for header in re.findall(r'^#include "(.+?)"', path.read_text("utf-8"), re.MULTILINE):
            yield path.relative_to(CPP_ROOT), Path(header)


def get_component(path, components):
    for candidate in (path.with_suffix(""), *path.parents):
        if candidate.as_posix() in components:
            return candidate.as_posix()
    pytest.fail(f"{path} is in no layer; add its directory to the order")


@pytest.mark.parametrize(
    ("order", "list_dependencies"),
    [(PYTHON_ORDER, list_python_imports), (CPP_ORDER, list_cpp_includes)],
    ids=["python", "cpp"],
)
def test_dependencies_follow_layer_order(order, list_dependencies):
    ranks = {component: rank for rank, group in enumerate(order) for component in group.split()}
    graph, violations = defaultdict(set), set()
    for source, target in list_dependencies():
        dependent, dependency = get_component(source, ranks), get_component(target, ranks)
        if ranks[dependency] > ranks[dependent]:
            violations.add(f"{source} -> {target}")
        elif dependency != dependent:
            graph[dependent].add(dependency)
    assert graph
    assert not violations, "dependencies on a later layer:\n" + "\n".join(sorted(violations))
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle
