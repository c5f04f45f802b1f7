import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from cobnut.data.dataset import DataError, Dataset
from cobnut.data.files.reading import ReadOptions, read_data

CLEAN = {"x": [1.5, -2.25, 1234.5], "n": [1, 2, 3], "g": ["a", "b c", "é"]}
SAME_TABLE = {
    "plain": "x,n,g\n1.5,1,a\n-2.25,2,b c\n1234.5,3,é\n",
    "windows": "\ufeffx,n,g\r\n1.5,1,a\r\n\r\n-2.25,2,b c\r\n1234.5,3,é\r\n,,\r\n",
    "semicolons": "x;n;g\n1,5;1;a\n-2,25;2;b c\n1.234,5;3;é",
    "tabs": "x\tn\tg\n1.5\t1\ta\n−2.25\t2\tb c\n1,234.5\t3\te\u0301\n",
    "title": "Heights, weights, ages, and so on\n\nx;n;g\n1,5;1;a\n-2,25;2;b c\n1 234,5;3;é\n",
    "padded title": "Survey,,\n# 2024\nx,n,g\n1.5,1,a\n-2.25,2,b c\n1.2345e3,3,é\n",
    "write.csv": '"","x","n","g"\n"4",1.5,1,"a"\n"7",-2.25,2,"b c"\n"9",1234.5,3,"é"\n',
    "write.table": '"x"\t"n"\t"g"\n"1"\t1.5\t1\t"a"\n"2"\t-2.25\t2\t"b c"\n"3"\t1234.5\t3\t"é"\n',
    "units": "x,n,g\nkg/m2,-,\n1.5,1,a\n-2.25,2,b c\n1234.5,3,é\n",
    "units in brackets": "x,n,g\n[1/s],,(name)\n1.5,1,a\n-2.25,2,b c\n1234.5,3,é\n",
    "full width": "x,n,g\n\uff11\uff0e\uff15,\uff11,a\n\uff0d2.25,2,b\u00a0c\n1234.5,3,é\n",
    "spaces": ' x , n , g ,\n1.5, 1, a,\n   \n-2.25, 2, "b c",\n"1,234.5", 3, é,\n',
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="data [1].csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_data(tmp_path / name, ReadOptions(**options))

    return read


def as_lists(columns):
    return {name: values.tolist() for name, values in columns.values.items()}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_tables_as_people_save_them(read, form):
    columns = read(SAME_TABLE[form])
    assert as_lists(columns) == CLEAN and columns.values["n"].dtype == np.int64 and not columns.doubts


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x;y\n1,5;2,5\n2,5;3,5\n", [1.5, 2.5]),
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
        ("x,y\n1,5\n2,5\n", [1, 2]),
        ("x;y\n1.234;2,5\n", [1234]),
        ("x;y\n1.234;2.5\n", [1.234]),
        ("x,y\n1.234,2\n", [1.234]),
        ("x,y\nTRUE,2\nfalse,1\n", [1, 0]),
        ("x,y\n3000000000,1\n", [3_000_000_000]),
        ("x,y\n9007199254740993,1\n9007199254740992,1\n", ["9007199254740993", "9007199254740992"]),
    ],
)
def test_numbers_follow_the_evidence_in_the_file(read, text, x):
    assert read(text).values["x"].tolist() == x


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("x;y\n12;1\n1.234;2\n", "line 3 has '1.234', which may have a decimal mark or a thousands"),
        ('x,y\n"1,234",2\n', "Say which with --decimal"),
        ("x;y\n1.5;1\n2.5;1\n2,5;2\n", "line 4 has '2,5', whose decimal mark differs"),
        ("x,y\n1,1\n\n#DIV/0!,2\n", "line 4 has '#DIV/0!', which is not a number"),
    ],
)
def test_a_doubtful_number_stays_text_with_the_reason(read, text, doubt):
    columns = read(text)
    assert doubt in columns.doubts["x"] and columns.values["x"].dtype == object


def test_options_settle_doubts(read):
    assert read("x;y\n1.234;2\n", decimal=",").values["x"].tolist() == [1234]
    assert read('"x" "y"\n1.5 2\n', separator=" ").values["x"].tolist() == [1.5]
    assert read("x,g\n-99,NA\n1,ZA\n", missing=["-99"]).values["g"].tolist() == ["NA", "ZA"]


def test_a_code_for_missing_applies_to_every_kind_of_file(tmp_path):
    frame = pl.DataFrame({"n": [-99, 1], "x": [-99.0, -0.5], "g": ["a", "?"]})
    writers = {"csv": frame.write_csv, "json": frame.write_json, "parquet": frame.write_parquet}
    for suffix, write in (writers | {"xlsx": frame.write_excel}).items():
        write(path := tmp_path / f"data.{suffix}")
        values = read_data(path, ReadOptions(missing=["-99", "-0.5", "?"])).values
        np.testing.assert_array_equal([values["n"], values["x"]], [[np.nan, 1], [np.nan, np.nan]])
        assert values["g"].tolist() == ["a", None]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no names here")
def test_a_pipe():
    outlet, inlet = os.pipe()
    os.write(inlet, SAME_TABLE["semicolons"].encode())
    os.close(inlet)
    with open(outlet):
        assert as_lists(read_data(Path(f"/dev/fd/{outlet}"))) == CLEAN


def test_gaps_and_repeated_names(read):
    columns = read("x,g,z,z\n1,,1,2\nNA,b,1,2\n")
    assert np.array_equal(columns.values["x"], [1, np.nan], equal_nan=True)
    assert columns.values["g"].tolist() == [None, "b"]
    assert "z" not in columns.values and "more than one" in columns.doubts["z"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "it is empty"),
        ("x,y\n", "a.csv", "no rows of data"),
        ("1.5,2\n3,4\n", "a.csv", "line 1 has numbers where the column names should be"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "a.csv", "line 3 has 3 cells, but the header on line 1 has 2"),
        ("x,y\n1,5,2\n2,5,3\n2,7,4\n", "a.csv", "line 2 has 3 cells"),
        ("x,y,z\n1,2,3\n3,4\n6,7,8\n", "a.csv", "line 3 has 2 cells"),
        ('x,g\n1,"a\n2,b\n', "a.csv", "line 2 has a stray or unclosed quote"),
        ("g,x\na,1\nb,2\nTotal,3\n", "a.csv", "line 4 .* totals"),
        ("x,g\n1,é\n".encode("latin-1"), "a.csv", "not UTF-8"),
        ("x,y\n1,2\n", "a.xlsx", "not a spreadsheet"),
        ("x,y\n1,2\n", "a.parquet", "not Parquet"),
        ('{"x": 1, "x": 2}', "a.json", "'x' is given twice"),
        ('{"x":\n[1,]}', "a.json", "not JSON .* line 2"),
        ("[1, 2]", "a.json", "one object"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, name, message):
    with pytest.raises(ValueError, match=f"Cannot read .*{name}: .*{message}"):
        read(content, name)


def test_a_spreadsheet(tmp_path):
    def write(sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
        return tmp_path / "book.xlsx"

    table = [["Survey"], [], list(CLEAN), *zip(*CLEAN.values(), strict=True)]
    assert as_lists(read_data(write({"Read me": [["Notes"], ["More"]], "Data": table}))) == CLEAN
    path = write({"Data": table, "Other": [["x", "y"], [1.234, "1,5"]]})
    with pytest.raises(ValueError, match=r"sheets Data, Other\. Pick one"):
        read_data(path)
    assert as_lists(read_data(path, ReadOptions(sheet="Other", decimal=","))) == {"x": [1.234], "y": [1.5]}


def test_parquet(tmp_path):
    path = tmp_path / "data [1].parquet"
    pl.DataFrame(CLEAN | {"gap": [1, None, 3]}).write_parquet(path, mkdir=False)
    columns = read_data(path)
    assert np.array_equal(columns.values.pop("gap"), [1, np.nan, 3], equal_nan=True)
    assert as_lists(columns) == CLEAN


def test_json(read):
    stan = {"N": 2, "X": [[1, 2], [3, 4]], "y": [1.5, "Inf"], "ragged": [[1], [1, 2]]}
    columns = read(json.dumps(stan), "data.json")
    assert (
        columns.values["N"] == 2 and columns.values["X"].shape == (2, 2) and columns.values["y"][1] == np.inf
    )
    assert "rectangular" in columns.doubts["ragged"]
    assert as_lists(read(pl.DataFrame(CLEAN).write_json(), "rows.json")) == CLEAN


@pytest.mark.parametrize(
    "first", ["nd,nd,a", "nd,nd,z", "<5,<5,", "A,,", "about 2,about 3,", "#REF!,#REF!,", "NA,,"]
)
def test_a_first_row_that_may_be_data_is_not_taken_for_units(read, first):
    columns = read(f"x,y,g\n{first}\n1,2,a\n3,4,b\n")
    assert len(columns.values["x"]) == 3 and not columns.remarks


def test_whole_numbers_in_xls():
    """Written by xlwt: a sheet of notes, and then one whose numbers are all whole."""
    data = Dataset.of_file(read_data(Path(__file__).with_name("notes_first.xls")))
    assert data.values("n").tolist() == [10, 12] and data.ids("g").tolist() == ["01", "1.10"]


def test_numbers_among_a_spreadsheets_labels_keep_their_looks(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["dose", 1.5, 2, "control"])
    assert as_lists(read_data(tmp_path / "book.xlsx")) == {"dose": ["1.5", "2", "control"]}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_parquet_keeps_names_orders_and_instants(tmp_path, library):
    order, path = ["low", "unused", "high"], tmp_path / "data.parquet"
    frame = pd.DataFrame({"x": [1, 2], "X": [3, 4], "r": pd.Categorical(["high", "low"], order)})
    frame["t"] = pd.date_range("2021-06-01", periods=2, tz="Asia/Tokyo")
    frame["id"] = pd.array([2**60, None], "Int64")
    if library == "pandas":
        frame.to_parquet(path, row_group_size=1)
    else:
        twin = pl.from_pandas(frame).with_columns(met=pl.Series(["z", "a"], dtype=pl.Categorical))
        twin.cast({"r": pl.Enum(order)}).write_parquet(path)
    data = Dataset.of_file(read_data(path))
    assert data.order("r") == order and ("met" not in data or not data.order("met"))
    assert data.fingerprint("xXrt") == Dataset(frame).fingerprint("xXrt")


def test_long_ids_beside_a_gap_are_never_merged(tmp_path):
    frame = pl.DataFrame({"id": [2**60, 2**60 + 1, None]})
    frame.write_json(tmp_path / "data.json")
    assert len(set(Dataset.of_file(read_data(tmp_path / "data.json")).ids("id"))) == 3
    frame.write_parquet(tmp_path / "data.parquet")
    with pytest.raises(DataError, match="too long"):
        Dataset.of_file(read_data(tmp_path / "data.parquet")).ids("id")


def test_json_of_stan_r_and_pandas(read):
    text = '{"U": Inf, "y": [-Inf, +inf, NaN, "NA", "-Inf", 1.234], "g": ["NA", "an Inf"], "id": ["01", "2"]}'
    columns = read(text, "data.json")
    np.testing.assert_array_equal(columns.values["y"], [-np.inf, np.inf, np.nan, np.nan, -np.inf, 1.234])
    assert columns.values["U"] == np.inf and columns.values["g"].tolist() == ["NA", "an Inf"]
    assert Dataset.of_file(columns).ids("id").tolist() == ["01", "2"] and not columns.is_table
    assert as_lists(read(pd.DataFrame(CLEAN).to_json(), "columns.json")) == CLEAN
