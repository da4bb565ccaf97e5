"""What the site has beyond this folder: the README, the changelog, the notebooks, and a reference from docstrings."""

import importlib
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
MODULES = ["gmrf"] + [
    f"gmrf.{name}"
    for name in (
        "terms",
        "sampling",
        "inference",
        "learning",
        "synthetic",
        "networks",
        "tasks",
        "distributions",
        "plot",
    )
]
# Results, which users never construct; and a class that only an extra lets us import.
UNLISTED = {
    "gmrf": ["gmrf.latent.fit.LatentFit", "gmrf.linalg.cholesky.Cholesky", "gmrf.summary.Summary"],
    "gmrf.torch": ["gmrf.torch.MarginalLikelihood"],
}
REFERENCE = {module: f"reference/{module}.md" for module in [*MODULES, "gmrf.torch"]}


def on_config(config):
    config.nav[-1]["API"] += [{module: page} for module, page in REFERENCE.items()]


def on_files(files, config):
    pages = {"index.md": _moved_in("README.md"), "changelog.md": _moved_in("CHANGELOG.md")}
    pages |= {page: _reference(module) for module, page in REFERENCE.items()}
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    for path in ROOT.glob("notebooks/*.ipynb"):
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    return markdown.replace("](../notebooks/", "](notebooks/")


def _moved_in(name):
    return (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def _reference(name):
    paths = []
    if name in MODULES:
        module = importlib.import_module(name)
        members = {member: getattr(module, member) for member in module.__all__}
        paths = [f"{value.__module__}.{member}" for member, value in members.items() if callable(value)]
    return "\n\n".join([f"# `{name}`", *(f"::: {path}" for path in paths + UNLISTED.get(name, []))])
