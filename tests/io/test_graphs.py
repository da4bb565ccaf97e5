import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from gmrf import Graph, GraphWarning, read_graph, read_nodes
from tests import dense

W = np.sign(dense.random_weights(12, 0.3, seed=1))
W[4] = W[:, 4] = 0
EDGES = pd.DataFrame(np.argwhere(np.triu(W)), columns=["source", "target"])


def write_snap(path):
    comments = "# Undirected graph: toy, small\n# FromNodeId\tToNodeId\n"
    path.write_bytes(gzip.compress((comments + EDGES.to_csv(sep="\t", header=False, index=False)).encode()))


def write_spatial(path):
    libpysal = pytest.importorskip("libpysal")
    file = libpysal.io.open(str(path), "w")
    file.write(Graph.from_adjacency(W).to_libpysal())
    file.close()


def write_ogb(folder, size=12):
    (folder / "raw").mkdir(parents=True)
    tables = {"edge": EDGES, "num-node-list": [size], "node-feat": W[:, :2], "node-label": np.arange(12) % 3}
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / "raw" / f"{name}.csv.gz", header=False, index=False)


WRITERS = {
    "edges.csv": lambda path: EDGES.to_csv(path, index=False),
    "indexed.csv": EDGES.to_csv,
    "edges.tsv.bz2": lambda path: EDGES.to_csv(path, sep="\t", index=False),
    "edges.CSV.xz": lambda path: EDGES.to_csv(path, sep=";", index=False),
    "spaces.txt": lambda path: np.savetxt(path, EDGES, fmt="%4d"),
    "snap.txt.gz": write_snap,
    "edges.parquet": EDGES.to_parquet,
    "parts": lambda path: EDGES.assign(part=EDGES.index % 2).to_parquet(path, partition_cols=["part"]),
    "networkx.txt": lambda path: pytest.importorskip("networkx").write_edgelist(
        Graph.from_adjacency(W).to_networkx(), path
    ),
    "matrix.txt": lambda path: np.savetxt(path, W),
    "matrix.csv": pd.DataFrame(W).to_csv,
    "matrix.parquet": pd.DataFrame(W).rename(columns=str).to_parquet,
    "matrix.xlsx": lambda path: pd.DataFrame(W).to_excel(path, index=False, header=False),
    "truths.csv": lambda path: pd.DataFrame(W > 0).to_csv(path, index=False, header=False),
    "truths.xlsx": pd.DataFrame(W > 0).to_excel,
    "from_r.csv": lambda path: pd.DataFrame(W).rename(columns=lambda place: f"V{place + 1}").to_csv(path),
    "from_r_bare.csv": lambda path: pd.DataFrame(W, columns=range(1, 13)).add_prefix("V").to_csv(path, index=False),
    "from_r_named.csv": pd.DataFrame(W).add_prefix("X").to_csv,
    "edges.xlsx": lambda path: EDGES.to_excel(path, index=False),
    "general.mtx": lambda path: scipy.io.mmwrite(path, sparse.coo_array(W), symmetry="general"),
    "pattern.mtx": lambda path: scipy.io.mmwrite(path, sparse.coo_array(W), field="pattern"),
    "dense.mtx": lambda path: scipy.io.mmwrite(path, W),
    "matrix.npz": lambda path: sparse.save_npz(path, sparse.csc_array(W)),
    "edges.npz": lambda path: np.savez(path, edges=EDGES),
    "edge_index.npz": lambda path: np.savez(path, edge_index=EDGES.T),
    "weights.gal": write_spatial,
    "weights.gwt": write_spatial,
    "ogb": write_ogb,
}


@pytest.mark.filterwarnings("error::gmrf.graph.GraphWarning")
@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_graph_joined_by_id(tmp_path, name, kind):
    WRITERS[name](tmp_path / name)
    order = np.random.default_rng(0).permutation(12)
    graph = read_graph(tmp_path / name, nodes=order.astype(kind))
    assert graph.nodes.tolist() == order.astype(kind).tolist()
    np.testing.assert_array_equal(graph.adjacency.toarray(), W[np.ix_(order, order)])


def test_a_matrix_takes_other_ids_in_order(saved):
    path = saved("%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 2.5\n", "graph.mtx")
    assert read_graph(path, nodes="cab").degrees.tolist() == [2.5, 2.5, 0]
    assert read_graph(path, nodes=[3, 1, 2]).degrees.tolist() == [0, 2.5, 2.5]
    with pytest.raises(ValueError, match="3 rows and no ids"):
        read_graph(path, nodes="ab")


def test_an_ogb_folder_has_a_node_table(tmp_path):
    write_ogb(tmp_path)
    table = read_nodes(tmp_path, text="label")
    np.testing.assert_array_equal(table[["x0", "x1"]], W[:, :2])
    assert table["label"].tolist() == list("012" * 4)


def test_ids_are_kept_as_typed(saved):
    ids = ["01003", "NA", "1e5", str(2**63 + 1), "São Paulo", "#tag", "nan"]
    path = saved("source,target\n" + "".join(f"{node},hub\n" for node in ids))
    assert set(read_graph(path).nodes) == {*ids, "hub"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,2\n2,3\n", {}),
        ("person,friend\n1,2\n2,3\n", {}),
        ("1,2,1999\n2,3,-1\n", {}),
        ("year,To,From\n1999,1,2\n2001,2,3\n", {}),
        ("edge,u,v\n7,1,2\n8,2,3\n", {}),
        (",0,1\n0,1,2\n1,2,3\n", {}),
        ("% comment\n1  2\n# another one\n 2\t3 \n", {}),
        ("# comment\n1\t2\n# an\tother\n2\t3\n", {}),
        ("Friends\n\nsource;target\n1;2\n;\n2;3\n", {}),
        ("a,b\nb,c\n", {}),
        ("node1,node2\nnode2,node3\n", {}),
        ("person,friend\na,b\nb,c\n", {"nodes": "abc"}),
        ("person,friend\na,b\nb,c\n", {"header": True}),
        ("w,x,y\n1,a,b\n1,b,c\n", {"weight": "W"}),
        ("k,x,y\n5,a,b\n6,b,c\n", {"ends": ["x", "y"]}),
        ("Saved by,me\nsource,target\na,b\nb,c\n", {"skip": 1}),
        ("a:b\nb:c\n", {"separator": ":"}),
        ("#Nodes 3\n#1 3\n1 2\n2 3\n", {}),
        ("%Made by hand\n1,2\n2,3\n", {}),
        ("#from,to\n1,2\n2,3\n", {}),
        ("%sym unweighted\n%3 3\n1 2\n2 3\n", {}),
        ("#Made 2020,by me\nsource,target\n1,2\n2,3\n", {}),
        ("//Nodes 3\n1 2\n2 3\n", {}),
        ("#Nodes 2000\nsource target\n1 2\n2 3\n", {"header": True}),
        ("#Drug 1\tDrug 2\tscore\n1\t2\t1\n2\t3\t1\n", {"weight": "score"}),
        ("a b {}\nb c {}\n", {"weight": "weight"}),
        (
            "a b {'was': {'in': {'weight': 5}, 'weight': 7}, 'weight': 1}\nb c {'x': {'weight': 2}}\n",
            {"weight": "weight"},
        ),
        ("FALSE TRUE FALSE\nTRUE FALSE TRUE\nFALSE TRUE FALSE\n", {}),
        ('"","V1","V2","V3"\n"1",0,1,0\n"2",1,0,1\n"3",0,1,0\n', {}),
        (",source,mid,target\nsource,0,1,0\nmid,1,0,1\ntarget,0,1,0\n", {}),
        ("0 1 1\n1 2 0 2\n2 1 1\n", {}),
        ("#a #b\n#b #c\n", {}),
        ('"a 1" "b 2"\n"b 2"  "c 3"\n', {}),
        ("a b {}\nb c {'colour': 'light blue', 'pair': (1, 2)}\n", {}),
        ("0 1 0\n1 0 1\n0 1 0\n", {}),
        ("0.0e+00,1.0e+00,0.0e+00\n1,0,1\n0,1,0\n", {"nodes": "cab"}),
        ("a,b,c\n0,1,0\n1,0,1\n0,1,0\n", {}),
        (",b,c,a\na,1,0,0\nb,0,1,1\nc,1,0,0\n", {}),
        ("3\n1 1 2\n2 2 1 3\n3 1 2\n", {}),
        ("1 1 2\n2 2 1 3\n3 1 2", {}),
        ("3\na 1\nb\nb 2\na c\nc 1\nb\n", {}),
    ],
)
def test_an_edge_list_is_found_in_many_layouts(saved, text, options):
    np.testing.assert_array_equal(read_graph(saved(text), **options).adjacency.toarray(), dense.path(3))


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        ("from;to;km;kind\na;b;1,5;NA\nb;c;2;EU\n", "edges.csv", {"weight": "km", "edge_type": "kind"}),
        ("a b 1.5\nb c 2\n", "edges.txt", {"weight": 3}),
        ("a b {'weight': np.float64(1.5)}\nb c {'km': 3, 'weight': 2}\n", "g.edgelist", {"weight": "weight"}),
        (
            "a,b,{'kind': 'NA', 'km': 1.5}\nb,c,{'km': 2, 'kind': 'EU'}\n",
            "g.csv",
            {"weight": "km", "edge_type": "kind"},
        ),
        ("1 3 map id\na b 1.5\nb c 2\n", "edges.gwt", {"weight": "weight"}),
        ("0 3 map id\na b 1.5\nb c 2\n", "edges.gwt", {"weight": "weight"}),
    ],
)
def test_weights_and_types_are_read_only_when_asked_for(saved, text, name, options):
    assert read_graph(saved(text, name)).degrees.tolist() == [1, 2, 1]
    graph = read_graph(saved(text, name), **options)
    assert graph.degrees.tolist() == [1.5, 3.5, 2]
    assert graph.edge_types == (("EU", "NA") if "edge_type" in options else ())


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("source,target\n1003,7\n", {"nodes": ["01003", "7"]}, "'1003' meant to be '01003'"),
        ("source,target\na,b\n\nb,c,d\n", {}, "line 4: expected 2 cells"),
        ("source,target\na,b\nc\n", {}, "line 3: expected 2 cells"),
        ("1\n1,2\n2,3\n", {}, "line 1: an edge needs two ids"),
        (",b,1\nb,c,1\nc,d,1\n", {}, "line 1"),
        ("source,target\na,b\n,c\n", {}, "line 3: column 'source' is empty"),
        ('source,target\na,"b\nb,c\n', {}, "line 2: a quotation mark"),
        *[(f"u,v,w\na,b,1\n\nb,c,{bad}\n", {"weight": "w"}, "line 4") for bad in (-1, "nan", "inf", "", "x")],
        ("source,target,weight\na,b,1\n", {"weight": "wieght"}, "Did you mean 'weight'"),
        ("person,friend\na,b\nb,c\n", {}, "header option"),
        ("Saved by,me\nsource,target\na,b\n", {"nodes": "ab"}, "line 2: .* is a header"),
        ("source,target\na,b\nsource,target\nb,c\n", {}, "line 3: .* is a header"),
        ("0,1,0,1,0\n" * 8, {}, "like a matrix"),
        ("0,1,0\n1,?,1\n0,1,0\n", {}, "like a matrix"),
        ("0,2,3\n1,0,4\n2,5,0\n", {}, "like a matrix.* ends option"),
        ("0,1,1,0\n1,0,0,0\n1,0,0,1\n0,0,1,0\n", {"weight": 3}, "like a matrix.* ends option"),
        ("3\n1 1 2\n2 2 1 3\n3 1 2\n", {"weight": 3}, "no columns.* ends option"),
        ("source,target\na,b\n#x,y\nb,c\n", {}, "line 3: '#x' .* like a comment"),
        ("//Nodes 3\na b\nb c\n", {}, "line 1: '//Nodes' .* like a comment"),
        ("source,target,length\nnode,place,km\na,b,1\nb,c,2\n", {}, "line 2: .* units"),
        ("source,target,load\ncity,city,tonnes\na,b,1\nb,c,2\n", {}, "line 2: .* units.* nodes"),
        ("source,target\nFIPS,FIPS\n1,2\n2,3\n", {}, "line 2: .* units"),
        ("source,target\n(name),(name)\na,b\nb,c\n", {}, "line 2: .* units"),
        ("1 2\n#1 3\n2 3\n", {}, "line 2: '#1' .* like a comment"),
        ("source,target\na,b\n#a,c\nb,c\n", {}, "line 3: '#a' .* like a comment"),
        ("#Nodes 3\na b\nb c\n", {}, "line 1: '#Nodes' .* like a comment"),
        ("(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", {}, "line 1: the ids hold the separator"),
        ("3\n1 1 2\n2 3 1 3\n3 1 2\n", {}, "line 3: node '2' should have 3 neighbours, not 2"),
        ("4\n1 1 2\n2 2 1 3\n3 1 2\n", {}, "line 1: the header counts 4 nodes"),
        ("3\n1 1 2\n2 2 1 3\n3 1 7\n", {}, "line 4: the neighbour '7'"),
        ("a\nb\n", {}, "one column"),
        ("source,target\n", {}, "no edges"),
        ("\n", {}, "is empty"),
    ],
)
def test_a_bad_edge_list_is_refused_with_its_place(saved, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_graph(saved(text), **options)


@pytest.mark.parametrize(
    ("size", "message"),
    [(f"{10**12} {10**12} 1", "at most"), (f"3 3 {10**9}", "more than the file"), ("3 2 1", "square")],
)
def test_a_matrix_header_is_checked_before_memory_is_taken(saved, size, message):
    with pytest.raises(ValueError, match=message):
        read_graph(saved(f"%%MatrixMarket matrix coordinate real general\n{size}\n2 1 1\n", "graph.mtx"))


def test_impossible_sizes_indices_and_pickles_are_refused(tmp_path):
    write_ogb(tmp_path / "ogb", size=10**12)
    sparse.save_npz(tmp_path / "huge.npz", sparse.coo_array((10**12, 10**12)))
    np.savez(tmp_path / "wild.npz", format="csr", shape=(1, 1), data=[1], indices=[10**9], indptr=[0, 1])
    np.savez(tmp_path / "pickle.npz", edges=np.array([[0, 1]], object))
    causes = {"ogb": "at most", "huge.npz": "at most", "wild.npz": "indices", "pickle.npz": "allow_pickle"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            read_graph(tmp_path / name)


@pytest.mark.parametrize("name", ["snap.txt.gz", "edges.parquet", "edges.xlsx", "general.mtx", "matrix.npz"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, saved, name):
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match="cannot be read"):
        read_graph(saved(whole[: len(whole) // 2], name))


@pytest.mark.parametrize(
    ("name", "size"), [("county_adjacency_2016", (3234, 9483)), ("anaheim", (914, 3881)), ("citeseer", (3327, 4552))]
)
def test_reference_data_has_its_published_size(data_folder, name, size):
    table = read_nodes(data_folder / name / "nodes.csv")
    graph = read_graph(data_folder / name / "edges.csv", table.index)
    assert (graph.num_nodes, graph.num_edges, graph.notes) == (*size, ())


def test_an_edge_that_networkx_wrote_with_no_weight_has_weight_one(saved):
    assert read_graph(saved("a b {'weight': 2.0}\nb c {}\n"), weight="weight").degrees.tolist() == [2, 3, 1]


def test_the_islands_that_a_gwt_header_counts_are_kept_or_reported(saved):
    graph = read_graph(saved("0 4 map id\n1 2 1\n2 1 1\n2 4 1\n4 2 1\n", "numbered.gwt"))
    assert dict(zip(graph.nodes, graph.degrees, strict=True)) == {"1": 1, "2": 2, "3": 0, "4": 1}
    with pytest.warns(GraphWarning, match="counts 4 nodes, but 2 have no edge"):
        assert read_graph(saved("0 4 map id\na b 1\n", "named.gwt")).notes


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("0 3 map id\na 2\nb\nb 1\na\nc 0\n\n", "w.gal", "line 3: node 'a' should have 2 neighbours, not 1"),
        ("3\na 1\nb\nb 1\na\n", "w.gal", "line 1: the header counts 3 nodes, but 2"),
        ("2\na 1\nb\na 1\nb\n", "w.gal", "line 5: node 'a' is listed twice"),
        ("0 1 1.5\n1 2 1.5\n", "w.gwt", "line 1: a GWT file starts"),
        ("1 2 1e-3\n2 1 1e-3\n", "w.gwt", "line 1: a GWT file starts"),
        (b"ID;UTM\n\0\0", "w.swm", r"ArcGIS weights file \(.swm\)"),
        (b"\x03\0\0", "w.dbf", "dBase"),
    ],
)
def test_a_bad_spatial_file_is_refused_by_its_cause(saved, text, name, message):
    with pytest.raises(ValueError, match=message):
        read_graph(saved(text, name))


@pytest.mark.parametrize("word", ["unknown", "-", "pending"])
def test_a_word_in_an_unused_column_does_not_cost_the_first_edge(saved, word):
    assert read_graph(saved(f"source,target,year\na,b,{word}\nc,d,1999\nd,e,2001\n")).num_edges == 3


@pytest.mark.parametrize(
    ("text", "options", "nodes"),
    [
        ("source,target,weight\n0,1,2\n1,0,3\n2,3,0\n", {}, "0123"),
        ("u,v,w\n0,1,2\n1,0,3\n2,3,0\n", {}, "0123"),
        ("a,b,km\n5,1,2\n1,5,3\n2,3,5\n", {"weight": "km"}, "1235"),
        ("1,2,3\n2,3,4\n3,4,5\n", {}, "1234"),
    ],
)
@pytest.mark.filterwarnings("ignore::gmrf.graph.GraphWarning")
def test_three_edges_that_happen_to_be_symmetric_are_no_matrix(saved, text, options, nodes):
    assert read_graph(saved(text), **options).nodes.tolist() == list(nodes)


def test_the_stored_numbers_of_a_matrix_are_left_alone(tmp_path):
    pd.DataFrame(1.234 * W).to_excel(tmp_path / "w.xlsx")
    np.testing.assert_array_equal(read_graph(tmp_path / "w.xlsx", decimal=",").adjacency.toarray(), 1.234 * W)
