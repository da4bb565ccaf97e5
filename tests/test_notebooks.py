from pathlib import Path

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
pytestmark = pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_reads_well(notebook):
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not [output.text for output in outputs(notebook) if output.get("name") == "stderr"]


def test_it_is_stored_with_small_outputs(path):
    assert_reads_well(nbformat.read(path, as_version=4))
    assert path.stat().st_size < 400_000


@pytest.mark.notebook
def test_it_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    client = nbclient.NotebookClient(nbformat.read(path, as_version=4), resources={"metadata": {"path": tmp_path}})
    assert_reads_well(client.execute())
