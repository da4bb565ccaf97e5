import json
import os
import signal
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite
from sklearn.metrics import r2_score

import gmrf
from gmrf.cli import main
from tests import dense

IDS = ["01003", "NA", "1e5", str(2**63 + 1), "São Paulo", "=1+1", "<b>", *(f"n{row}" for row in range(57))]
W, rng = dense.grid(8), np.random.default_rng(0)
EDGES = pd.DataFrame(np.array(IDS)[np.argwhere(np.triu(W))], columns=["source", "target"])
SIZE, HIDDEN = rng.normal(size=64).round(3), np.arange(64) % 3 == 0
TRUTH = (2 * SIZE + np.sin(np.arange(64) // 8 / 2) + 0.1 * rng.normal(size=64)).round(3)
NODES = pd.DataFrame({"size": SIZE, "y": np.where(HIDDEN, np.nan, TRUTH)}, pd.Index(IDS, name="node"))
PREDICT = "predict edges.csv nodes.csv --target y"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line among edges.csv and nodes.csv, and returns stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    EDGES.to_csv("edges.csv", index=False)
    NODES.to_csv("nodes.csv")

    def run(line, status=0):
        actual, (out, err) = main(line.split()), capsys.readouterr()
        assert actual == status, err
        return out, err

    return run


def rows(text):
    return pd.read_csv(StringIO(text), dtype={"node": str}, keep_default_na=False, index_col="node")


def test_it_fills_in_the_column_and_keeps_the_ids(run):
    out, err = run(PREDICT)
    table = rows(out)
    assert list(table) == ["prediction", "std", "lower", "upper", "observed"]
    assert list(table.index) == [f"'{id}" if id == "=1+1" else id for id in IDS]
    np.testing.assert_array_equal(table.observed, ~HIDDEN)
    np.testing.assert_array_equal(table.prediction[~HIDDEN], TRUTH[~HIDDEN])
    assert r2_score(TRUTH[HIDDEN], table.prediction[HIDDEN]) > 0.97
    assert ((table.lower < table.prediction) & (table.prediction < table.upper))[HIDDEN].all()
    assert all(word in err for word in ("regression", "alpha", "beta", "size", "held-out"))


def test_quiet_json_output_and_plot(run):
    assert run(f"{PREDICT} --quiet --output out.parquet --plot out.png") == ("", "")
    document = json.loads(run(f"{PREDICT} --json")[0])
    assert (document["task"], document["labels"]) == ("regression", 42)
    written = gmrf.read_nodes("out.parquet")
    assert {row["node"]: row["prediction"] for row in document["rows"]} == written.prediction.to_dict()
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_every_form_of_the_files_gives_the_same_predictions(run):
    expected = rows(run(PREDICT)[0]).prediction
    both_ways = pd.concat([EDGES, EDGES.set_axis(["target", "source"], axis=1), EDGES[:3]])
    pd.concat([both_ways, pd.DataFrame({"source": ["n1"], "target": ["n1"]})]).assign(year=2016).to_csv(
        "messy.csv", index=False
    )
    EDGES.assign(w=7).to_csv("weighted.tsv.gz", sep="\t", index=False)
    EDGES.to_parquet("edges.parquet")
    sparse.save_npz("edges.npz", sparse.csr_array(W))
    mmwrite("edges.mtx", sparse.coo_array(W))
    NODES[::-1].to_csv("german.csv", sep=";", decimal=",", encoding="cp1252")
    gmrf.write_table(NODES, "nodes.xlsx")
    for files in [
        "messy.csv nodes.csv",
        "weighted.tsv.gz nodes.csv --weight w",
        "edges.parquet nodes.xlsx",
        "edges.npz nodes.csv",
        "edges.mtx nodes.csv",
        "edges.csv german.csv --encoding cp1252 --edge-encoding utf-8",
    ]:
        out, err = run(f"predict {files} --target Y")
        np.testing.assert_allclose(rows(out).prediction[expected.index], expected, atol=1e-4)
        assert ("self-loop" in err) == files.startswith("messy")


def test_gaps_text_and_a_node_without_edges_are_handled_and_reported(run):
    island = pd.DataFrame({"size": [1.0]}, ["island"])
    table = pd.concat([NODES, island]).assign(soil=["clay", "sand", "NA", "clay", ""] * 13)
    table.rename_axis("node").to_csv("nodes.csv")
    out, err = run(PREDICT)
    assert rows(out).prediction["island"] == pytest.approx(2.6, abs=1)
    assert "One-hot encoded soil" in err
    assert "Imputed 26" in err


@pytest.mark.parametrize(("names", "option"), [(["-1", "01"], "--task classification"), (["low", "\x1b[2J"], "")])
def test_classes(run, names, option):
    truth = np.array(names)[(TRUTH > 0.5) * 1]
    NODES.assign(y=np.where(HIDDEN, "", truth)).to_csv("nodes.csv")
    summary = run(f"{PREDICT} {option} -o out.csv")[0]
    table = gmrf.read_nodes("out.csv", text=["prediction"])
    assert list(table) == ["prediction", "probability", "observed"]
    assert (table.prediction == truth)[HIDDEN].mean() > 0.85
    assert "classification" in summary


def test_integer_codes_are_never_taken_as_classes_unasked(run):
    NODES.assign(y=(NODES.y > 0).astype(float).mask(HIDDEN)).to_csv("nodes.csv")
    out, err = run(PREDICT)
    assert "std" in rows(out)
    assert "--task classification" in err


def test_sparse_features_come_from_a_file(run):
    sparse.save_npz("features.npz", sparse.csr_array(np.c_[SIZE, np.eye(64, 20)]))
    assert r2_score(TRUTH[HIDDEN], rows(run(f"{PREDICT} --features features.npz")[0]).prediction[HIDDEN]) > 0.9


def test_a_saved_model_predicts_the_same_in_a_new_process_and_on_new_data(run):
    expected = run(f"{PREDICT} --save y.gmrf")[0]
    line = [sys.executable, "-m", "gmrf", "predict", *map(Path.cwd().joinpath, ["edges.csv", "nodes.csv"]), "--model"]
    again = subprocess.run([*line, Path.cwd() / "y.gmrf"], capture_output=True, encoding="utf-8", check=True, cwd=ROOT)
    assert again.stdout == expected
    (NODES[["size"]] / 2).to_csv("new.csv")
    table = rows(run("predict edges.csv new.csv --model y.gmrf")[0])
    assert not table.observed.any()
    assert np.polyfit(SIZE / 2, table.prediction, 1)[0] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        ("predict edges.csv nodes.csv", None, "--target"),
        ("predict edges.csv nodes.csv --target sise", None, "Did you mean 'size'"),
        ("predict edges.csv absent.csv --target y", None, "absent.csv"),
        ("predict edges.csv nodes.csv --model nodes.csv", None, "not a saved gmrf model"),
        (f"{PREDICT} --output ./nodes.csv", None, "is an input"),
        (f"{PREDICT} --output a.csv --save a.csv", None, "two outputs"),
        (f"{PREDICT} --output nowhere/a.csv", None, "no folder"),
        (f"{PREDICT} --plot a.doc", None, ".png"),
        (f"{PREDICT} --features size,y", None, "cannot also be a feature"),
        (PREDICT, ("01003,", "1003,"), "1003"),
        (PREDICT, ("n3,", "n4,"), "more than once"),
        (PREDICT, (f"n3,{SIZE[10]}", "n3,oops"), "line 12: 'oops'"),
        (PREDICT, (f"n3,{SIZE[10]}", "n3,inf"), "line 12"),
        (PREDICT, ("n3,", "n3,1,"), "line 12"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(run, line, change, message):
    nodes = Path("nodes.csv")
    nodes.write_text(text := nodes.read_text("utf-8").replace(*change or ("", "")), "utf-8")
    out, err = run(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert nodes.read_text("utf-8") == text
    assert {path.name for path in Path().iterdir()} <= {"edges.csv", "nodes.csv", "cache"}


def test_a_terminal_is_shown_control_characters_as_text(run):
    NODES.rename(columns={"size": "\x1b[2J[red]"}).to_csv("nodes.csv")
    assert r"\x1b[2J[red]" in run(f"{PREDICT} -o out.csv")[0]


def test_a_mistyped_option_is_one_line_too(run):
    assert run(f"{PREDICT} --outptu a.csv", status=2)[1].count("\n") == 1


def test_compare(run):
    out = run("compare edges.csv nodes.csv --target y --methods lp,LGC/RP --splits 2 -o out.csv --plot out.svg")[0]
    scores = pd.read_csv("out.csv", index_col="method")
    assert list(scores) == ["mean", "std", "alpha", "depth", "seconds"]
    assert scores["mean"]["LGC/RP"] > 0.8 > scores["mean"]["LP"]
    assert "R²" in out
    assert Path("out.svg").exists()
    NODES.assign(y=np.where(TRUTH > 0.5, "high", "low")).to_csv("nodes.csv")
    document = json.loads(run("compare edges.csv nodes.csv --target y --methods LR,C&S --splits 2 --json")[0])
    assert document["score"] == "accuracy"
    assert min(row["mean"] for row in document["scores"]) > 0.7


def test_demo_comes_close_to_the_true_model(run):
    document = json.loads(run("demo --json")[0])
    assert document["R² on hidden nodes"] > document["R² of the true model"] - 0.05


def test_help_imports_nothing_slow():
    slow = "{'jax', 'numba', 'numpy', 'pandas', 'sklearn'}"
    code = f"import sys, gmrf.cli; gmrf.cli.main(['predict', '--help']); assert not {slow} & set(sys.modules)"
    assert "Examples:" in subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT)


def test_ctrl_c_ends_work_without_waiting_for_python():
    code = "from gmrf.cli.console import Display\nwith Display().working(''): print(flush=True); sum(range(10**12))"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == -signal.SIGINT
        finally:
            process.kill()


def test_the_counties(run, data_folder):
    folder = data_folder / "us_counties_2016"
    table = pd.read_csv(folder / "nodes.csv", dtype={"node": str}, index_col="node")
    hidden = np.random.default_rng(0).random(len(table)) < 0.7
    table.assign(election=table.election.mask(hidden)).to_csv("nodes.csv")
    filled = rows(run(f"predict {folder}/edges.csv nodes.csv --target election")[0])
    assert list(filled.index) == list(table.index)
    assert filled.index[0].startswith("0")
    assert r2_score(table.election[hidden], filled.prediction[hidden]) >= 0.68


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("folder", "folder: it is a folder"),
        ("out.json", "out.json: a table is"),
        ("x" * 300, "x" * 300),
        ("locked/out.csv", "locked/out.csv"),
    ],
    ids=["folder", "format", "name", "permission"],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_fit(run, monkeypatch, output, message):
    def mkdir(path, *arguments, real=os.mkdir):  # the tests may run as root, whom no permission stops
        if "locked" in Path(path).parts[-2:-1]:
            raise PermissionError(13, "Permission denied", path)
        real(path, *arguments)

    Path("folder").mkdir(), Path("locked").mkdir(), Path("old.gmrf").write_text("old")
    monkeypatch.setattr(os, "mkdir", mkdir)
    monkeypatch.setattr(gmrf.GraphRegressor, "fit", lambda *_: pytest.fail("it was fitted"))
    err = run(f"{PREDICT} --output {output} --save old.gmrf", status=1)[1]
    assert message in err and ".gmrf-" not in err
    assert Path("old.gmrf").read_text() == "old"


def test_a_code_among_the_labels_is_refused_until_it_is_marked_missing(run):
    expected = run(PREDICT)[0]
    NODES.fillna(-9999.0).to_csv("nodes.csv")
    assert "list -9999 in the --missing option" in run(PREDICT, status=1)[1]
    assert run(f"{PREDICT} --missing=-9999")[0] == expected

    NODES.fillna(float(np.finfo(np.float32).min)).to_csv("nodes.csv")
    advised = run(PREDICT, status=1)[1].split(" list ")[1].split()[0]
    assert run(f"{PREDICT} --missing={advised}")[0] == expected


@pytest.mark.filterwarnings("default")
def test_wild_cells_on_the_counties_are_named_and_change_nothing(run, data_folder):
    table = gmrf.read_nodes(data_folder / "us_counties_2016" / "nodes.csv")
    rng, truth = np.random.default_rng(0), table.election.copy()
    hidden = table.index[rng.random(len(table)) > 0.3]
    table.loc[hidden, "election"], scores = np.nan, []
    cells = list(zip(rng.choice(hidden, 10, replace=False), [*table.columns.drop("election"), "income"], strict=True))
    for wild in [], cells:
        for cell in wild:
            table.loc[cell] = -9999
        table.to_csv("counties.csv")
        out, err = run(f"predict {data_folder}/us_counties_2016/edges.csv counties.csv --target election --quiet")
        scores.append(r2_score(truth[hidden], rows(out).prediction[hidden]))
    assert scores == pytest.approx([0.80, 0.80], abs=0.01)
    assert all(f"-9999 in '{column}' at node '{node}'" in err for node, column in cells)


@pytest.mark.filterwarnings("always")
def test_a_warning_is_shown_once(run):
    NODES.assign(soil=["clay", "sand"] * 32).to_csv("nodes.csv")
    run(f"{PREDICT} --save y.gmrf")
    NODES.assign(soil=["clay", "peat"] * 32).to_csv("nodes.csv")
    assert run("predict edges.csv nodes.csv --model y.gmrf --quiet")[1].count("'peat'") == 1


def test_a_damaged_entry_in_the_cache_is_replaced(run):
    def generate(folder):
        command = [sys.executable, "-m", "gmrf", "generate", folder, "--nodes", "20", "--h0", "1", "--features", "1"]
        assert not subprocess.run(command, capture_output=True, check=True).stderr

    generate("first")
    entries = list(Path("cache").iterdir())
    for entry in entries:
        entry.write_bytes(b"damaged")
    generate("second")
    assert entries and all(entry.read_bytes() != b"damaged" for entry in entries)


def test_known_errors_bounds_smoothing_and_draws(run):
    NODES.assign(error=np.where(HIDDEN, np.nan, 0.5)).to_csv("nodes.csv")
    out, err = run(
        f"{PREDICT} --noise-std error --bounds ,{NODES.y.max()} --smoothed --draws draws.csv --num-draws 300"
    )
    table, draws = rows(out), rows(Path("draws.csv").read_text("utf-8"))
    assert "error " not in err.split("Coefficients")[1].split("\n", 2)[2]
    assert table["std"][~HIDDEN].between(0.01, 0.5).all()
    assert table.upper.max() == draws.max(axis=None) == NODES.y.max()
    np.testing.assert_allclose(draws.mean(axis=1), table.prediction, atol=0.15)
    assert "two numbers" in run(f"{PREDICT} --bounds 0", status=1)[1]


def test_draws_from_saved_residual_propagation(run):
    graph = gmrf.Graph.from_edges(EDGES.to_numpy(), nodes=IDS)
    gmrf.save(model := gmrf.ResidualPropagation(alpha=0.5).fit(graph, NODES[["size"]], NODES.y), "model.gmrf")
    run(line := "predict edges.csv nodes.csv --model model.gmrf --draws draws.csv --num-draws 3")
    np.testing.assert_allclose(rows(Path("draws.csv").read_text("utf-8")), model.sample(0, 3).T, atol=1e-5)
    assert "--smoothed is for" in run(f"{line} --smoothed", status=1)[1]


def test_several_targets_and_their_saved_model(run):
    NODES.assign(z=np.where(np.arange(64) % 2, -TRUTH, np.nan)).to_csv("nodes.csv")
    table = rows(run(f"{PREDICT},z --save both.gmrf")[0])
    assert table.target.tolist() == ["y", "z"] * 64
    assert r2_score(-TRUTH, table.prediction[table.target == "z"]) > 0.97
    pd.testing.assert_frame_equal(rows(run("predict edges.csv nodes.csv --model both.gmrf")[0]), table)


def test_compare_by_blocks_and_by_a_column(run):
    NODES.assign(year=2020 + np.arange(64) % 2).to_csv("nodes.csv")
    line = "compare edges.csv nodes.csv --target y --methods LR --json"
    for options, count in ("--blocks --splits 3", 3), ("--split-by year", 2):
        assert json.loads(run(f"{line} {options}")[0])["splits"] == count
