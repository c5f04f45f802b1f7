import csv
import io
import json

import numpy as np
import pytest

from cobnut.results.tables.table import MAX_SHOWN_ROWS, Table, formats_for_spread

HOSTILE = ["<b>&", "\x1b[31mred\nnext", "=1+1", "\u202eflip"]


def test_cells_rows_and_columns():
    table = Table(["a", "b"], {"mean": [1.5, 2.5], "kind": ["x", "y"]})
    assert table["b", "mean"] == 2.5 and table["a"] == {"mean": 1.5, "kind": "x"}
    assert table.to_pandas().loc["b", "kind"] == "y" and table["mean"].tolist() == [1.5, 2.5]
    with pytest.raises(KeyError, match="Did you mean 'mean'"):
        table["maen"]


def test_decimal_points_and_wide_letters_line_up():
    table = Table(["a", "東京"], {"x": [-42.78, 0.5681]}, formats={"x": [".2f", ".4f"]})
    assert str(table) == "             x\na     -42.78\n東京    0.5681"


@pytest.mark.parametrize(
    ("mean", "sd", "shown"),
    [
        (-42.783, 4.18, "-42.78"),
        (0.000312, 2e-5, "0.0003120"),
        (3.1234e-9, 1e-10, "3.123e-09"),
        (1.0, 0.0, "1"),
    ],
)
def test_digits_follow_the_spread(mean, sd, shown):
    assert format(mean, formats_for_spread(mean, sd)[0]) == shown


def test_labels_stay_text_everywhere():
    table = Table(HOSTILE, {"<i>": [-1.0, np.nan, 3.0, np.inf]}, notes=["<u>\x07"])
    assert all(line.isprintable() for line in str(table).split("\n")) and str(table).count("\n") == 5
    assert not any(tag in table._repr_html_() for tag in ("<b>", "<i>", "<u>"))
    rows = list(csv.reader(io.StringIO(table.to_csv())))
    assert rows[1] == ["<b>&", "-1.0"] and rows[3] == ["'=1+1", "3.0"]
    assert json.loads(json.dumps(table.to_records(), allow_nan=False))[1] == {"name": HOSTILE[1], "<i>": None}


def test_a_very_long_table_says_what_it_leaves_out():
    table = Table(range(MAX_SHOWN_ROWS + 5), {"x": np.arange(MAX_SHOWN_ROWS + 5.0)})
    assert "5 more rows" in str(table) and len(table.to_records()) == MAX_SHOWN_ROWS + 5
