"""Loops over frames, records and the user's own objects stay loops, and agree with plain Python."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from oracle import check_scalar

RNG = np.random.default_rng(1)
FRAME = pd.DataFrame({"x": RNG.random(60), "y": RNG.random(60), "g": RNG.choice(list("abc"), 60)})
RECORDS = np.array(FRAME[["x", "y"]].to_records(index=False))
RAGGED = [FRAME.iloc[i : i + 2 + i % 4] for i in range(50)]


class Subject:
    def __init__(self, rows):
        self.times, self.name = rows.x.to_numpy(), str(len(rows))

    def term(self, theta):
        return np.exp(-theta[0] * self.times).sum() * (theta[1] if self.name == "3" else 1)


SUBJECTS = [Subject(rows) for rows in RAGGED]


def rows(theta):
    return sum((row["y"] - theta[0] * row.x) ** 2 for _, row in FRAME.iterrows())


def labels_as_keys(theta):
    effects = OrderedDict(zip("abc", theta, strict=True))
    return sum((row.y - effects[row.g]) ** 2 for row in FRAME.itertuples()) + sum(
        len(key) * value for key, value in effects.items()
    )


def records(theta):
    return sum(row["y"] * theta[0] for row in RECORDS) + sum((y - theta[1] * x) ** 2 for x, y in RECORDS)


def rows_of_groups(theta):
    total = 0.0
    for part in RAGGED:
        level = theta[1]
        for row in part.itertuples():
            level = level * theta[0] + row.x
            total += (row.y - level) ** 2
    return total


def ragged_frames(theta):
    return sum(((part["y"].values - theta[0] * part.x) ** 2).sum() / len(part) for part in RAGGED)


def by_label_and_position(theta):
    total = 0.0
    for i in range(len(FRAME)):
        total += FRAME.loc[i, "y"] * theta[0] + FRAME.iloc[i]["x"] * theta[1 if FRAME.g[i] == "a" else 2]
    return total


def objects(theta):
    return sum(subject.term(theta) for subject in SUBJECTS)


def new_columns(theta):
    table = FRAME.copy()
    table["shifted"] = table.x + 1
    table["mu"] = table.g.map(dict(zip("abc", theta, strict=True))) * table.shifted
    return (table.y - table["mu"]).abs().pow(3).sum() + table.mu.iloc[3] + table["x"].dot(table.mu)


def generator(theta):
    def terms():
        for x in FRAME.x:
            if x > theta[0]:
                yield x * theta[1]

    return sum(terms())


def number_or_array_of_one(theta):
    total = 0
    if theta[0] > 0:
        total += theta[1:2]
    return np.sum(total * theta[2])


@pytest.mark.parametrize(
    "function",
    [
        *(rows, labels_as_keys, records, ragged_frames, rows_of_groups, by_label_and_position),
        *(objects, new_columns, generator, number_or_array_of_one),
    ],
)
def test_it_agrees_with_python_without_unrolling(function):
    program = check_scalar(function, [[0.4, 0.5, -0.6], [-0.3, 0.2, 0.9]])
    assert sum(1 for _ in program.stages.lowered("value").walk()) < 150


def test_a_groups_iterator_is_used_up_as_in_python():
    def twice(theta):
        total = 0.0
        for part in RAGGED[:17]:
            rows = part.itertuples()
            total += sum(row.x * theta[0] for row in rows) + sum(row.y * theta[1] for row in rows)
        return total

    check_scalar(twice, [[0.4, 0.5]])
