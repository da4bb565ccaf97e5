"""Imports point up the layout, never down."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gmrf"
LAYERS = [
    *("checks", "atomic", "summary", "linalg", "graph", "io", "latent", "terms"),
    *("models", "sampling", "inference", "learning", "synthetic"),
    *("estimators", "networks", "tasks", "methods", "distributions", "torch", "plot", "cli", "__main__"),
]


def layers_imported(source, package):
    """A bare `import gmrf` reaches every name, so it counts as the highest layer that has any."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [resolve_name("." * node.level + (node.module or ""), package)]
        else:
            continue
        yield from ([*module.split("."), "plot"][1] for module in modules if module.split(".")[0] == "gmrf")


def test_every_form_of_import_is_seen():
    source = "import gmrf\nfrom ..learning import exact\ndef f():\n    import gmrf.tasks.links, numpy"
    assert list(layers_imported(source, "gmrf.graph")) == ["plot", "learning", "tasks"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    paths = list((PACKAGE / layer).rglob("*.py")) or [PACKAGE / f"{layer}.py"]
    for path in paths:
        package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
        imported = set(layers_imported(path.read_text("utf-8"), package))
        assert imported <= set(LAYERS[: LAYERS.index(layer) + 1]), path


def test_every_layer_is_listed():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"} == set(LAYERS)


def test_no_modules_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    imports = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imports[module] |= {
                    node.module,
                    *(f"{node.module}.{alias.name}" for alias in node.names),
                } & paths.keys()
    assert len(list(TopologicalSorter(imports).static_order())) == len(paths)


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {
        line.split(">=")[0].replace("scikit-learn", "sklearn").replace("-", "_") for line in project["dependencies"]
    }
    sources = "\n".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    imported = set(re.findall(r"^(?:import|from) (\w+)", sources, re.MULTILINE))
    assert imported - sys.stdlib_module_names - {"gmrf"} <= declared
