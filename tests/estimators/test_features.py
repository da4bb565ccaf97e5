import numpy as np
import pandas as pd
import pytest

from gmrf import Graph, LinearGraphConvolution
from gmrf.estimators.data import NodeData
from tests import dense

GRAPH = Graph.from_adjacency(dense.path(4))
TABLE = pd.DataFrame({"size": [1, np.nan, 2, 6], "soil": ["clay", "sand", None, "clay"]})


def test_gaps_are_imputed_and_text_is_encoded_and_both_are_reported():
    data = NodeData.prepare(GRAPH, TABLE, [1, 2, 3, 4], "regression")
    assert data.encoder.names == ("size", "soil=clay", "soil=sand")
    decoded = data.features * data.encoder.scales + data.encoder.means
    np.testing.assert_allclose(decoded[:, :2].T, [[1, 3, 2, 6], [1, 0, 2 / 3, 1]], atol=1e-12)
    assert [note.split()[0] for note in data.encoder.notes] == ["One-hot", "Imputed"]


def test_new_features_are_matched_by_name():
    model = LinearGraphConvolution(0.5).fit(GRAPH, TABLE, [1, 2, 3, 5])
    np.testing.assert_allclose(model.predict(GRAPH, TABLE[["soil", "size"]].assign(other=1)), model.predict())
    with pytest.raises(ValueError, match=r"lacks features.*'soil'"):
        model.predict(GRAPH, TABLE[["size"]])


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["b", None, "a", "b"], ["a", "b"]),
        ([-1, None, 1, -1], [-1, 1]),
        ([True, False, None, True], [False, True]),
        ([0.5, None, 1, 2], None),
        ([1, 2, 3, 4], None),
    ],
)
def test_classes_are_told_from_numbers(y, classes):
    found = NodeData.prepare(GRAPH, None, y, "auto").classes
    assert (found if found is None else list(found)) == classes


def test_bad_features_name_their_cause():
    graph, y = Graph.from_adjacency(dense.path(1200)), np.ones(1200)
    for column, message in [
        ([f"name {row}" for row in range(1200)], "1,200 different values"),
        ([*map(str, range(30)), "oops"] + ["1"] * 1169, "node 30 has 'oops'"),
        ([0, np.inf] + [1] * 1198, "'f' is infinite at row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            NodeData.prepare(graph, pd.DataFrame({"f": column}), y, "regression")
