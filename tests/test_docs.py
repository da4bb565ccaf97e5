"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gmrf
from gmrf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if any("torch" in example or "pyg" in example for example in examples(page)):
        pytest.importorskip("torch_geometric")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec(compile("\n".join(examples(page)), page, "exec"), {"__name__": "example"})
    if page.name == "maps.md":  # its commands read the files that its Python writes
        assert not any(main(line.split()[1:]) for line in "".join(examples(page, "sh")).splitlines())
    plt.close("all")


def test_the_commands_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(examples(ROOT / "docs" / "commands.md", "sh")).splitlines()
    for line in lines:
        assert (main(line.split()[1:]) if line.startswith("gmrf") else subprocess.call(line, shell=True)) == 0, line
    assert gmrf.read_nodes("filled.csv").observed.tolist().count("False") == 500


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    packages = gmrf, gmrf.inference, gmrf.learning, gmrf.networks, gmrf.sampling, gmrf.synthetic, gmrf.tasks, gmrf.terms
    assert not [name for package in packages for name in package.__all__ if not re.search(rf"\b{name}\b", text)]
