import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import cobnut as cn
from cobnut.data.dataset import DataError, Dataset
from cobnut.data.files.reading import read_data


@pytest.fixture
def from_csv(tmp_path):
    def read(cells, levels=None):
        (tmp_path / "data.csv").write_text("g,y\n" + "".join(f"{cell},{k}\n" for k, cell in enumerate(cells)))
        return Dataset(Dataset.of_file(read_data(tmp_path / "data.csv")), levels)

    return read


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ("1 2 10", [1, 2, 10]),
        ("1.0 2.0 0.5", [1, 2, 0.5]),
        ("0.50 10.00 1.25", [0.5, 10, 1.25]),
        ("99999 1e+05", [99999, 100000]),
        ("TRUE true false", [1, 1, 0]),
        ("1.1 1.10", None),
        ("1.9 1.10", None),
        ("1 1.0", None),
        ("01 02", None),
        ("12E3 11", None),
        ("01 2A", None),
    ],
)
def test_ids_are_numbers_where_that_loses_nothing(from_csv, cells, ids):
    data = from_csv(cells.split())
    assert data.ids("g").tolist() == (ids or cells.split())
    assert data.ids("g", True).tolist() == cells.split()


def test_one_column_in_every_way(from_csv):
    data = from_csv(["01", "NA", "1.0"])
    assert data.ids("g").tolist() == data.arrays()["g"].tolist() == ["01", "", "1.0"]
    for numbers in (data.ids("g", False), data.values("g"), data.arrays()["g"]):
        np.testing.assert_array_equal(numbers, [1, np.nan, 1])
    assert data.where("g", 2) == data.taking(np.array([0, 2])).where("g", 1) == "line 4, column 'g'"


def test_text_in_a_dict_is_text_until_numbers_are_asked_for():
    data = Dataset({"g": ["2", "10"], "h": ["2", "a"], "n": [2, 10]})
    assert data.ids("g").tolist() == ["2", "10"] and data.ids("h", False).tolist() == ["2", "a"]
    assert data.ids("g", False).tolist() == data.ids("n", True).tolist() == [2, 10]


@pytest.mark.parametrize(
    ("cells", "levels", "order"),
    [
        ("1 2 3", ["3", "1", "4"], [3, 1, 4]),
        ("01 02", [2, 1], ["02", "01"]),
        ("1.1 1.10", ["1.10", "1.1"], ["1.10", "1.1"]),
        ("TRUE FALSE", ["TRUE", "FALSE"], [1, 0]),
        ("1 2", [2, 1, "3+"], ["2", "1", "3+"]),
    ],
)
def test_an_order_has_the_form_of_the_ids(from_csv, cells, levels, order):
    data = from_csv(cells.split(), {"g": levels})
    assert data.order("g") == order and set(data.ids("g").tolist()) & set(order)


def test_words_are_no_order_for_numbers():
    with pytest.raises(DataError, match="has 'low', but the column has numbers"):
        Dataset({"g": [1, 2]}, {"g": ["low", "high"]})


def test_one_spelling_for_spaces_accents_and_instants():
    assert len(set(Dataset({"g": ["a é", "a\u00a0é", "a\u202fe\u0301"]}).ids("g"))) == 1
    t = pd.Series(pd.to_datetime(["2021-06-01 12:00"])).dt.tz_localize("Europe/Oslo")
    zoned = pl.Series([datetime.datetime(2021, 6, 1, 12)]).dt.replace_time_zone("Europe/Oslo")
    texts = [["2021-06-01T10:00:00.000Z"], ["2021-06-01 06:00:00-04"], ["2021-06-01T12:00:00+0200"]]
    for same in [t, t.dt.tz_convert("Asia/Tokyo"), t.astype("category"), list(t), zoned, *texts]:
        assert Dataset({"t": same}).ids("t").tolist() == ["2021-06-01 10:00:00+00:00"]


def test_labels_of_axes():
    square = pd.DataFrame(np.eye(2), [7, 5], ["5", "7"])
    data = Dataset(
        {
            "s": pd.Series([1, 2], [5, 7]),
            "D": square,
            "plain": pd.DataFrame(np.eye(2)),
            "twice": pd.Series([1, 2], ["a", "a"]),
            "p": pl.DataFrame({"u": [1], "v": [2]}),
            "x": xr.DataArray(np.eye(2), {"site": ["n", "s"]}, ["site", "other"]),
        }
    )
    assert {name: data.labels(name) for name in data.names} == {
        "s": ((5, 7),),
        "D": ((7, 5), (5, 7)),
        "plain": (None, None),
        "twice": (None,),
        "p": (None, ("u", "v")),
        "x": (("n", "s"), None),
    }
    assert Dataset(square).labels("5") == (None,) and Dataset(square).is_frame and not data.is_frame


def test_shapes_need_no_reading():
    data = Dataset({"a": "text", "b": [[1, 2], [3]], "c": {1: 2}, "d": range(3), "e": len, "f": np.eye(2)})
    assert list(map(data.shape, data.names)) == [(), (2, 2), (), (3,), (), (2, 2)] and not data.arrays()


def test_what_is_kept_is_whole_and_its_own(from_csv):
    text = np.array(["u", "v"])
    data = from_csv(["01", "1"], {"g": ["1", "01"]}).replacing(
        {"s": pd.Series([1, 2], ["a", "b"]), "t": text}
    )
    data.ids("g"), data.values("s"), data.values("t")
    kept, key = data.kept(), data.fingerprint(["g", "s", "t"])
    text[0] = "w"
    for twin in (kept, pickle.loads(pickle.dumps(kept)), Dataset.from_record(kept.to_record())):
        assert twin.names == ["g", "s", "t"] and twin.fingerprint(twin.names) == key and twin.is_frame
        assert twin.order("g") == ["1", "01"] and twin.values("t").tolist() == ["u", "v"]
    assert from_csv(["01", "1"]).fingerprint(["g"]) != from_csv(["1", "1"]).fingerprint(["g"])


def test_a_saved_fit_has_its_dataset(from_csv, tmp_path):
    data = from_csv(["1.0", "2.0", "2.0"], {"g": [2, 1]}).replacing({"w": pd.Series([1, 2, 3], list("abc"))})
    model = cn.Model("y ~ dnorm(a * g + w, 1); a ~ dnorm(0, 1)", data)
    cn.quap(model).save(tmp_path / "fit.nc")
    for twin in (cn.load(tmp_path / "fit.nc").model, pickle.loads(pickle.dumps(model))):
        assert twin.dataset.fingerprint("gwy") == data.fingerprint("gwy")
