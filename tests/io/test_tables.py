import csv
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gmrf import read_features, read_nodes, write_table
from gmrf.graph import atomic_write

CLEAN = "node,income,kind\n01003,1250.5,São Paulo\nNA,,rural\n1e5,-0.25,NA\n"
TABLE = pd.DataFrame(
    {"income": [1250.5, np.nan, -0.25], "kind": ["São Paulo", "rural", None]},
    index=pd.Index(["01003", "NA", "1e5"], name="node"),
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "points between thousands": EUROPEAN.replace("1250", "1.250"),
    "spaces between thousands": EUROPEAN.replace("1250", "1\u00a0250"),
    "commas between thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "spaces around cells": CLEAN.replace(",", " , "),
    "a space before a quote": CLEAN.replace(",rural", ', "rural"'),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "a title": "Incomes of 2016\n\n" + CLEAN,
    "a padded title": "Incomes;;\n;;\n" + EUROPEAN,
    "a typographic minus": CLEAN.replace("-", "−"),
    "a separate accent": CLEAN.replace("ã", "a\u0303"),
    "row numbers, and ids last": TABLE.reset_index()[["income", "kind", "node"]].to_csv(),
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE_IT)
def test_untidy_text_gives_the_clean_table(saved, name):
    pd.testing.assert_frame_equal(read_nodes(saved(AS_PEOPLE_SAVE_IT[name])), TABLE)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("node,x\nü,1\n".encode("cp1252"), "line 2: .* encoding option", {"encoding": "cp1252"}, [1]),
        ("node,x\na,1\n".encode("utf-16"), "encoding option", {"encoding": "utf-16"}, [1]),
        ("node,x\na,1\n".encode("utf-16-le"), "encoding option", {"encoding": "utf-16-le"}, [1]),
        ("node;x\na;5\nb;1.234\n", "line 3: .* decimal option", {"decimal": ","}, [5, 1234]),
        ("node;x\na;1,234\n", "decimal option", {"decimal": ","}, [1.234]),
        ('node,x\na,"1,234"\n', "decimal option", {"decimal": "."}, [1234]),
        ("node\ty\tx\na\t0,5\t1.234\n", "decimal option", {"decimal": ","}, [1234]),
        ("node,x\na,1\nb,?\nc,?\n", r"line 3: '\?' in column 'x' .* missing option", {"missing": "?"}, [1]),
        ("node,x\na,01\nb,2\nc,3+\n", "line 4: .* text option", {"text": ["x"]}, ["01", "2", "3+"]),
        ("node,x\na,5%\nb,7%\n", "line 2: .* text option", {"text": ["x"]}, ["5%", "7%"]),
        ("Saved by,me\nnode,y,x\na,1,2\n", "line 2: .* skip option", {"skip": 1}, [2]),
        ("a,1.5\nb,2\n", "header option", {"header": False}, [1.5, 2]),
        ("state,fips,x\nAL,1,5\nAL,3,6\n", "line 3: .*'AL'.* id_column option", {"id_column": "FIPS"}, [5, 6]),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(saved, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read_nodes(saved(content))
    assert read_nodes(saved(content), **options).iloc[:, -1].dropna().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,x\na,1\nb,inf\n", "line 3: 'inf' in column 'x' is not a finite"),
        ('node,y,x\na,"two\nlines",1\n\nb,z,2\nc,z,oops\n', "line 6: 'oops' in column 'x'"),
        ("node;x\na;1,5\nb;2,5\nc;3.5\n", "line 4: '3.5'"),
        ("node,x\na,1\nb\n", "line 3: expected 2 cells"),
        ("node,x\na,1,2\n", "line 2: expected 2 cells"),
        ('node,x\na,"p\nb,q\nc,"r\n', "line 2: a quotation mark"),
        ("node,x\n,kg\na,1\n", "line 2: column 'node' is empty"),
        ("node,x,x\na,1,2\n", "several columns are called 'x'"),
        ("node,x\na,1\nb,2\nTotal,3\n", "line 4: this is a row of totals"),
        ("node,x\n", "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_nodes(saved(text))


def test_a_column_of_three_decimals_follows_the_other_columns(saved):
    assert read_nodes(saved("node;x;y\na;1,234;0,5\n")).loc["a"].tolist() == [1.234, 0.5]


def test_columns_are_chosen_in_any_case_and_the_rest_are_not_parsed(saved):
    path = saved("NODE,Income,Class,junk\na,1,-1,5\nb,2,01,?\nc,3,,6\n")
    table = read_nodes(path, columns=["class", "income"], text=["CLASS"])
    assert table.fillna("").to_dict("list") == {"class": ["-1", "01", ""], "income": [1, 2, 3]}
    with pytest.raises(ValueError, match=r"no column 'incme'\. Did you mean 'Income'"):
        read_nodes(path, columns=["incme"])


def test_values_that_differ_only_in_case_are_pointed_out(saved):
    with pytest.warns(UserWarning, match="'urban', 'Urban'"):
        read_nodes(saved("node,kind\na,urban\nb,Urban\n"))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Only notes here"])
    sheet = book.create_sheet("2016")
    for row in [["Incomes"], [], ["fips", "income"], [1003, 1.234], [1005, None]]:
        sheet.append([None, *row])
    sheet["B4"].number_format = sheet["B5"].number_format = "00000"
    book.save(path)
    assert read_nodes(path)["income"].fillna(0).to_dict() == {"01003": 1.234, "01005": 0}

    book.copy_worksheet(sheet)["C5"] = "none"
    book.save(path)
    with pytest.raises(ValueError, match="sheet option"):
        read_nodes(path)
    with pytest.raises(ValueError, match="line 5: 'none'"):
        read_nodes(path, sheet="2016 copy")


def test_parquet_keeps_its_index_and_categories(tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "code": pd.Categorical(["7", "8"]), "y": [1.0, None]}, index=[9, 5])
    frame.to_parquet(tmp_path / "table.parquet")
    table = read_nodes(tmp_path / "table.parquet", text="y").fillna("")
    assert table.to_dict("index") == {9: {"x": 1, "code": "7", "y": "1"}, 5: {"x": 2, "code": "8", "y": ""}}


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_written_table_reads_back(tmp_path, name):
    table = TABLE.rename(index={"1e5": "=1+1"}).replace("rural", "@home")
    write_table(table, tmp_path / name)
    pd.testing.assert_frame_equal(read_nodes(tmp_path / name), table)
    assert [path.name for path in tmp_path.iterdir()] == [name]


awkward_text = st.text("ab01 ,;|\t\n\"'=+-@#%.é", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(max_examples=60)
@given(st.dictionaries(awkward_text, st.floats(allow_infinity=False), min_size=1), st.sampled_from(["csv", "tsv"]))
def test_any_ids_and_numbers_survive_a_round_trip(tmp_path_factory, values, extension):
    path = tmp_path_factory.getbasetemp() / f"round_trip.{extension}"
    write_table(pd.Series(values).to_frame("y"), path)
    table = read_nodes(path)
    assert table.index.tolist() == list(values)
    np.testing.assert_array_equal(table["y"], list(values.values()))


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=c": ["+a", "-1"], "y": [-2.0, 1.0]}, index=["=1+1", "-7"])
    write_table(table, stream := io.StringIO())
    rows = list(csv.reader(stream.getvalue().splitlines()))
    assert rows == [["node", "'=c", "y"], ["'=1+1", "'+a", "-2.0"], ["-7", "-1", "1.0"]]
    write_table(table, tmp_path / "table.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "table.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(saved):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_write_keeps_links_and_permissions(saved):
    path = saved("old")
    path.chmod(0o600)
    link = path.with_name("link.csv")
    link.symlink_to(path)
    with atomic_write(link) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_sparse_features_are_read_and_checked(tmp_path):
    path = tmp_path / "features.npz"
    sparse.save_npz(path, sparse.csc_matrix(np.eye(2, 5, dtype=bool)))
    np.testing.assert_array_equal(read_features(path).toarray(), np.eye(2, 5), strict=True)
    sparse.save_npz(path, sparse.csr_array([[0, 0], [0, np.inf]]))
    with pytest.raises(ValueError, match="row 1, column 1"):
        read_features(path)


FIPS = [1001, 1003, 1005, 1007]
COUNTIES = pd.DataFrame({"pop": [55, 203, 26, 22], "name": list("pqrs"), "x": [1.5, -1, 2.5, 3]})


def stored(frame, path):
    {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[path.suffix](path)
    return path


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("column", "ids", "place", "rows"),
    [
        ("sensor", list("abcd"), 0, [0, 2, 3, 7]),
        ("county", list("abcd"), 0, [0, 2, 3, 7]),
        ("county", FIPS, 0, [7, 2, 0, 3]),
        ("tract", FIPS, 2, [0, 2, 3, 7]),
        ("userId", FIPS, 2, [0, 2, 3, 7]),
        ("county", FIPS, 3, [2000, 2001, 2002, 2003]),
        ("GEOID", FIPS, 3, [70, 900, 2002, 2003]),
    ],
)
def test_the_row_numbers_of_a_filtered_table_are_not_its_ids(tmp_path, name, column, ids, place, rows):
    frame = COUNTIES.set_axis(rows)
    frame.insert(place, column, ids)
    assert read_nodes(stored(frame, tmp_path / name)).rename(str).index.tolist() == list(map(str, ids))


def test_rows_from_one_on_are_left_over_in_parquet_and_are_ids_from_r(tmp_path):
    frame = COUNTIES.assign(county=FIPS).iloc[1:]
    assert read_nodes(stored(frame, tmp_path / "t.parquet")).index.tolist() == FIPS[1:]
    assert read_nodes(stored(frame, tmp_path / "t.csv")).index.tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.xlsx"])
@pytest.mark.parametrize("second", ["pop", "name", "parent_id"])
def test_codes_in_an_unnamed_column_are_the_ids(tmp_path, name, second):
    frame = COUNTIES.assign(parent_id=np.roll(FIPS, 1)).set_axis(FIPS)[[second, "x"]]
    assert read_nodes(stored(frame, tmp_path / name)).rename(int).index.tolist() == FIPS


@pytest.mark.parametrize(
    ("column", "values", "rows"),
    [
        ("area", FIPS, [1, 2, 4, 7]),
        ("county", list("abcd"), FIPS),
        ("twin_id", FIPS[::-1], FIPS),
        ("name", list("abcd"), [1, 2, 4, 7]),
    ],
)
def test_two_columns_that_may_be_the_ids_are_refused(tmp_path, column, values, rows):
    path = stored(pd.DataFrame({column: values, "x": 1.5}, rows), tmp_path / "t.csv")
    with pytest.raises(ValueError, match=f"id_column option to '' or to '{column}'"):
        read_nodes(path)
    assert read_nodes(path, id_column="").rename(int).index.tolist() == rows


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("names", ["#,name,2019", "#id,2018,2019", "%code,Dose 1,Dose 2"])
def test_a_header_may_start_like_a_comment(saved, names, header):
    table = read_nodes(saved(f"{names}\n1,5,6\n2,7,8\n"), header=header)
    assert (table.columns.tolist(), table.index.tolist()) == (names.split(",")[1:], ["1", "2"])


@pytest.mark.parametrize("decimal", [",", None])
def test_stored_numbers_are_left_alone(tmp_path, decimal):
    frame = pd.DataFrame({"node": ["a", "b"], "x": [1.234, 5.678], "text": ["0,5", "1,5"]})
    frame.assign(exact=[Decimal("1.234"), None]).to_parquet(tmp_path / "t.parquet")
    frame.assign(mixed=[1.234, "2,5"]).to_excel(tmp_path / "t.xlsx", index=False)
    for name in ("t.parquet", "t.xlsx"):
        assert read_nodes(tmp_path / name, decimal=decimal).loc["a"].tolist() == [1.234, 0.5, 1.234]


@pytest.mark.parametrize("rate", [1.5, 1.0])
def test_points_in_one_column_make_the_commas_of_another_thousands(saved, rate):
    for text in (f'node,income,rate\na,"54,487",{rate}\n', f'node,rate,income\na,{rate},"54,487"\n'):
        assert read_nodes(saved(text)).loc["a"].to_dict() == {"income": 54487, "rate": rate}


def test_a_formula_with_no_stored_value_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["node", "x"], ["a", 1], ["b", "=B2*2"]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="B3 is a formula with no stored value"):
        read_nodes(tmp_path / "book.xlsx")


def test_a_parquet_folder_is_one_table(tmp_path):
    for part in range(2):
        TABLE.reset_index()[2 * part : 2 * part + 2].to_parquet(tmp_path / f"part-{part}.parquet", index=False)
    pd.testing.assert_frame_equal(read_nodes(tmp_path), TABLE.fillna(np.nan))


@pytest.mark.parametrize(
    ("separator", "late", "outcome"),
    [
        (",", "7", 7),
        (",", "-999.0", np.nan),
        (",", "?", "line 202"),
        (";", "1.234", "decimal option"),
        (";", "1,5", 1.5),
    ],
)
def test_a_cell_far_below_the_first_rows_gets_the_same_care(saved, separator, late, outcome):
    rows = [("node", "x", "y"), *((f"n{row}", "1", "2") for row in range(200)), ("last", "1", late)]
    path = saved("\n".join(map(separator.join, rows)))
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            read_nodes(path)
    else:
        np.testing.assert_equal(read_nodes(path, missing="-999").y["last"], outcome)


def test_a_very_long_cell_is_read_and_no_setting_changes(saved):
    before, outline = csv.field_size_limit(131072), "p " * 2_000_000 + "q"
    assert read_nodes(saved(f'node,shape\na,"{outline}"\nb,r\n'))["shape"].tolist() == [outline, "r"]
    assert csv.field_size_limit(before) == 131072


@pytest.mark.parametrize("name", ["out.json", "out.xls", "out.feather", "out.xlsx.gz"])
def test_a_name_that_promises_another_format_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv"):
        write_table(TABLE, tmp_path / name)
    assert not list(tmp_path.iterdir())
