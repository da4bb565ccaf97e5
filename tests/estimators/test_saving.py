import inspect
import re
import zipfile
from decimal import Decimal
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gmrf
from gmrf.estimators import records
from gmrf.estimators.saving import _checksum
from gmrf.estimators.schema import SCHEMA
from tests.estimators.saved.examples import ESTIMATORS, FOLDER, fitted, new_data, outputs


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_loaded_estimator_predicts_and_reads_the_same(name, tmp_path):
    estimator = fitted(name)
    gmrf.save(estimator, tmp_path / "model")
    loaded = gmrf.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(loaded), outputs(estimator))
    assert (repr(loaded), str(loaded.summary())) == (repr(estimator), str(estimator.summary()))
    pd.testing.assert_series_equal(loaded.predict(*new_data()), estimator.predict(*new_data()))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.gmrf")), ids=lambda path: path.stem)
def test_files_of_every_version_still_predict_what_they_did(path):
    saved = gmrf.load(path)
    assert saved
    for name, (estimator, expected) in saved.items():
        if name in ("regressor", "classifier") and not hasattr(estimator, "model_"):  # it refits for new features
            with pytest.warns(UserWarning, match="fitted again"):
                np.testing.assert_allclose(outputs(estimator)[0], expected[0], atol=1e-12)
        else:
            np.testing.assert_allclose(outputs(estimator), expected, atol=1e-4)


@pytest.mark.parametrize("ids", [["01003", "=1+1", "São Paulo"], [2**63 + 1, 10**30, 5], [(0, 1), (0, 2), (1, 1)]])
def test_ids_types_and_sparse_features_survive(ids, tmp_path):
    graph = gmrf.Graph.from_edges([ids[:2], ids[1:]], types=["a", 7], nodes=ids)
    estimator = gmrf.LinearGraphConvolution(0.5).fit(graph, csr_array(np.eye(3)), [1, 2, np.nan])
    gmrf.save([gmrf.ResidualModel(graph, {"a": 0.5, 7: -0.2}), estimator], tmp_path / "model")
    model, loaded = gmrf.load(tmp_path / "model")
    assert (list(model.graph.nodes), model.alpha) == (ids, {"a": 0.5, 7: -0.2})
    assert model.graph is loaded.data_.graph
    np.testing.assert_array_equal(loaded.predict(), estimator.predict())


def test_fits_and_the_estimators_of_other_tasks_survive(problem, tmp_path):
    graphs = [gmrf.synthetic.grid(2, side) for side in range(2, 12)]
    links, sizes = (gmrf.LinkPredictor().fit(problem.graph), gmrf.WholeGraphRegressor().fit(graphs, None, range(10)))
    fit = gmrf.learning.fit_attributes(problem.graph, problem.X)
    gmrf.save([links, sizes, fit], tmp_path / "model")
    loaded = gmrf.load(tmp_path / "model")
    pd.testing.assert_series_equal(loaded[0].suggest(0), links.suggest(0))
    np.testing.assert_array_equal(loaded[1].predict(graphs), sizes.predict(graphs))
    np.testing.assert_array_equal(gmrf.sampling.sample(loaded[2].model), gmrf.sampling.sample(fit.model))


def test_a_foreign_base_is_sent_to_joblib_and_nothing_is_written(problem, tmp_path):
    with pytest.raises(ValueError, match=r"Ridge.*joblib"):
        gmrf.save(gmrf.ResidualPropagation(Ridge()).fit(problem.graph, problem.X, problem.y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def path(tmp_path):
    gmrf.save(fitted("LP"), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, old, new, mend_checksum):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["model.json"]
    members["model.json"] = members["model.json"].replace(old, new)
    if mend_checksum:
        members.pop("checksum.txt")
        members["checksum.txt"] = _checksum(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("old", "new", "mend_checksum", "message"),
    [
        (b'"version": 3', b'"version": 4', False, "Upgrade gmrf"),
        (b'"seed", 0', b'"seed", 1', False, "checksum"),
        (b'"LabelPropagation"', b'"Popen"', True, "altered.*Popen"),
    ],
)
def test_an_altered_or_newer_file_is_refused(path, old, new, mend_checksum, message):
    rewrite(path, old, new, mend_checksum)
    with pytest.raises(ValueError, match=message):
        gmrf.load(path)


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_file_cut_short_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut short"):
        gmrf.load(path)


def test_intervals_dates_and_other_values_of_pandas_survive(problem, tmp_path):
    dates = pd.Series(pd.date_range("2020-01-01", periods=225, tz="Europe/Oslo"))
    X = pd.DataFrame(
        {
            "band": pd.cut(problem.X[:, 0], [-1, 0, 1]),
            "rank": pd.Categorical(["low", "high", None] * 75, ["low", "mid", "high"], ordered=True),
            "day": dates.dt.date,
            "moment": dates.mask(dates.index == 3),
            "month": dates.dt.tz_localize(None).dt.to_period("M"),
            "age": dates - dates[0],
            "price": [Decimal(row) / 4 for row in range(225)],
        }
    )
    model = gmrf.CorrectAndSmooth(None, 0.5, 0.5, 1.0).fit(problem.graph, X, pd.Series(pd.cut(problem.y, 2)))
    gmrf.save(model, tmp_path / "model")
    loaded = gmrf.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.data_.X, X)
    pd.testing.assert_series_equal(loaded.predict(), model.predict())


def test_a_regressor_of_version_1_has_no_bounds_and_can_be_cloned():
    regressor = gmrf.load(FOLDER / "version-1.gmrf")["regressor"][0]
    assert clone(regressor).get_params() == {"method": "auto", "bounds": None, "seed": 0}
    lower, upper = regressor.predict_interval()
    assert regressor.predict().between(lower, upper).all()
    assert "held-out R²" in str(regressor.summary())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.gmrf")), ids=lambda path: path.stem)
@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_a_default_estimator_opens_without_the_code_of_its_model(path, name, monkeypatch):
    whole, expected = gmrf.load(path)[name]
    for kind in "GraphRegressor", "GraphClassifier":
        monkeypatch.setitem(SCHEMA, kind, SCHEMA[kind]._replace(revision=99))
    monkeypatch.setattr(records, "SHORTCUT_MODULES", {})
    loaded = gmrf.load(path)[name][0]
    assert not hasattr(loaded, "model_")
    assert str(loaded.summary()) == str(whole.summary())
    with pytest.warns(UserWarning, match="fitted again"):
        found = outputs(loaded)
    refitted = clone(whole).fit_data(whole.data_)
    np.testing.assert_allclose(found, [expected[0], outputs(refitted)[1]], atol=1e-12)
    if name == "regressor":
        for given, source in ((), whole), (new_data(), refitted):
            np.testing.assert_allclose(loaded.predict_interval(*given), source.predict_interval(*given))
            np.testing.assert_allclose(*(fit.predict(*given, return_std=True) for fit in (loaded, source)))


@pytest.mark.parametrize("name", SCHEMA)
def test_the_schema_declares_every_setting_and_fitted_attribute(name):
    module, fields, shortcut, *_ = SCHEMA[name]
    kind = getattr(import_module(f"gmrf.{module}"), name.removeprefix("terms."))
    source = "".join(inspect.getsource(base) for base in kind.__mro__ if base.__module__.startswith("gmrf."))
    fitted_ones = {word for word in re.findall(r"self\.([a-z]\w*_)\b", source) if getattr(kind, word, None) is None}
    assert {*inspect.signature(kind).parameters, *fitted_ones} == {*fields.split(), *shortcut.split()}


def test_an_attribute_with_no_place_in_the_format_is_refused_and_not_lost(tmp_path):
    estimator = fitted("LP")
    estimator.remark = "checked"
    with pytest.raises(ValueError, match=r"no place for \['remark'\]"):
        gmrf.save(estimator, tmp_path / "model")
