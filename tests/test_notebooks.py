"""The notebooks run, print what they have stored, and have right answers. STORE_NOTEBOOKS=1 stores new outputs."""

import base64
import os
import re
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
PATHS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
pytestmark = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)

MOVE_SLIDERS = """
for end in ("min", "max"):
    for slider in sliders.children[:-1]:
        slider.value = getattr(slider, end)
"""


def has_sliders(cell):
    return "sliders = interactive(" in cell.source


def outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def printed_numbers(cells):
    texts = [output.get("text") or output.data["text/plain"] for output in outputs(cells)]
    text = "".join(text for text in texts if not text.startswith("<Figure"))
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", text)]


def assert_reads_well(cells):
    assert any("image/png" in output.get("data", {}) for output in outputs(cells))
    assert not [output for output in outputs(cells) if output.get("name") == "stderr" or "traceback" in output]


def store(notebook, path):
    del notebook.metadata["language_info"]
    for data in (output.data for output in outputs(notebook.cells) if "data" in output):
        if "image/png" in data:  # in 256 colours, a map is far smaller
            picture = Image.open(BytesIO(base64.b64decode(data["image/png"]))).convert("RGB")
            picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=100).save(small := BytesIO(), "png")
            data["image/png"] = base64.b64encode(small.getvalue()).decode()
    nbformat.write(notebook, path)


def test_it_is_stored_with_small_outputs(path):
    assert_reads_well(nbformat.read(path, as_version=4).cells)
    assert path.stat().st_size < 400_000


def test_it_ends_with_exercises_and_the_way_on(path):
    end = nbformat.read(path, as_version=4).cells[-1].source
    assert end.startswith("## Exercises") and end.count("<summary>Answer</summary>") in (2, 3)
    links = re.findall(r"\]\((?!http)([^)#]+)", end)
    assert all((path.parent / link).exists() for link in links)
    assert path == PATHS[-1] or PATHS[PATHS.index(path) + 1].name in links


@pytest.mark.notebook
def test_it_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    cells, stored = list(notebook.cells), printed_numbers(notebook.cells)
    checks = [MOVE_SLIDERS] if any(map(has_sliders, cells)) else []
    checks += re.findall(r"^```python\n(.*?)^```", cells[-1].source, re.DOTALL | re.MULTILINE)
    notebook.cells += map(nbformat.v4.new_code_cell, checks)

    client = nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": tmp_path}}, timeout=600, record_timing=False, store_widget_state=False
    )
    client.coalesce_streams = True
    # A widget's outputs then reach the cell, errors included. Left to imitate a browser, nbclient can hang.
    client.widget_registry.clear()
    client.clear_output = lambda *_: None
    assert_reads_well(client.execute().cells)
    notebook.cells = notebook.cells[: len(cells)]
    for cell in filter(has_sliders, notebook.cells):
        cell.outputs = []  # a widget dies with its kernel

    if os.environ.get("STORE_NOTEBOOKS"):
        store(notebook, path)
    else:
        assert printed_numbers(notebook.cells) == pytest.approx(stored, rel=0.04, abs=0.025), "Store the outputs again."
