from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cobnut as cn
from cobnut.target.build import as_target
from cobnut.target.data_copies import clean
from cobnut.target.spaces import Space

X = np.array([100_000, 70_001, 3, 250_000])


def read_only(values):
    array = values.astype(float)
    array.flags.writeable = False
    return array


FORMS = {
    "float32": lambda v: v.astype(np.float32),
    "int32": lambda v: v.astype(np.int32),
    "uint32": lambda v: v.astype(np.uint32),
    "big endian": lambda v: v.astype(">f8"),
    "strided": lambda v: np.repeat(v, 2)[::2],
    "read-only": read_only,
    "objects": lambda v: v.astype(object),
    "list": np.ndarray.tolist,
    "pandas": lambda v: pd.Series(v, index=[7, 5, 3, 1], dtype="int32"),
    "pandas nullable": lambda v: pd.Series(v, dtype="Int32"),
    "polars": lambda v: pl.Series(v, dtype=pl.Float32),
}


def narrow_types_would_go_wrong(theta, data):
    x = data["x"]
    return theta[0] * np.sum(x * x) + np.sum(np.diff(x) / 3) + np.sum((3 - x) / 7) + x.mean()


def value_with(data):
    return (
        as_target(narrow_types_would_go_wrong, [1.0], data=data).density(Space.NATURAL).function(np.ones(1))
    )


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_column_gives_the_value_of_float64(form):
    assert value_with({"x": form(X)}) == value_with({"x": X.astype(float)})


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_gives_clean_columns(library):
    frame = library.DataFrame({"x": X.astype(np.int32), "y": X.astype(np.float32), "name": list("abcd")})
    assert value_with(frame) == value_with({"x": X.astype(float)})
    cleaned = clean(frame)
    assert len(cleaned) == 4
    assert cleaned["x"].to_numpy().dtype == np.int64
    assert cleaned[["x", "y"]].to_numpy().dtype == np.float64


def test_records_are_cleaned_in_copies_and_masks_stay_masks():
    @dataclass(frozen=True)
    class Record:
        x: np.ndarray

    Pair = namedtuple("Pair", "mask record")
    given = Pair(np.array([True, False]), Record(np.ones((2, 2), np.float32, order="F")))
    cleaned = clean(given)
    assert cleaned.mask.dtype == bool
    assert cleaned.record.x.dtype == np.float64
    assert cleaned.record.x.flags.c_contiguous
    assert given.record.x.dtype == np.float32


def test_ragged_lists_stay_lists_and_big_counts_stay_exact():
    ragged, big = clean(([[1, 2], [3]], [3_000_000_000]))
    assert [row.tolist() for row in ragged] == [[1, 2], [3]]
    assert big[0] == 3_000_000_000


def test_the_callers_arrays_are_neither_changed_nor_read_later():
    def scribble(theta, x):
        x[0] += 1
        return x[1]

    x = np.zeros(2)
    density = as_target(scribble, [0.0], args=[x]).density(Space.NATURAL)
    x[1] = 5
    assert density.function(np.zeros(1)) == 0
    assert x[0] == 0


@pytest.mark.parametrize("library", [pd, pl])
def test_a_columns_own_methods_keep_their_meaning(library):
    def summary(x):
        return [x.std(), (2 * x).var(), (x - 1).median(), len(x.unique())]

    series = library.Series(X)
    assert summary(clean(series)) == pytest.approx(summary(series), rel=1e-14)


def test_the_check_runs_on_the_callers_own_objects(monkeypatch):
    monkeypatch.setattr("cobnut.target.function_target.clean", lambda given: ((given[0][0].fillna(0),), {}))
    with pytest.raises(cn.CompileError, match="where plain Python gives"):
        cn.compile(lambda p, x: p[0] * x.mean(), [1.0], data=pd.Series([1.0, np.nan]))


def test_a_helper_that_adds_a_column_leaves_the_callers_frame_alone():
    def centred(frame):
        frame["centred"] = frame.x - frame.x.mean()
        return frame.centred

    frame = pd.DataFrame({"x": X})
    cn.compile(lambda p, d: -np.sum((centred(d) - p[0]) ** 2), [1.0], data=frame)
    assert list(frame) == ["x"]
