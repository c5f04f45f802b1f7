"""Each function below is a piece of the Python subset, checked against Python itself."""

import functools
import math
from collections import namedtuple
from dataclasses import dataclass, field
from math import exp as renamed_exp
from typing import NamedTuple

import numpy
import numpy as np
import pandas as pd
import pytest
from oracle import check_scalar, points
from scipy import optimize

import cobnut as cn

RNG = np.random.default_rng(1)
Y = RNG.normal(size=37)
X = RNG.normal(size=(37, 6))
GROUP = RNG.integers(0, 6, 37)
RAGGED = [RNG.normal(size=1 + k % 5) for k in range(30)]
RECORDS = [{"t": float(k), "y": float(y)} for k, y in enumerate(Y)]
FRAME = pd.DataFrame({"y": Y, "g": GROUP})
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def branches(x):
    if x[0] > 0:
        a = x[1] ** 2
    elif (x[1] > 0 and x[2] < 1) or not x[3] > 0:
        a = 3
    else:
        a = np.sin(x[2])
    return a * x[4] + (x[5] if -1 < x[5] < 0.5 else 2 * x[0])


@case
def early_returns(x):
    for k in range(6):
        if x[k] > 1.0:
            return x[k] * k
    if x[0] < 0:
        if x[1] < 0:
            return 7
        z = np.exp(x)
    else:
        z = x * 2
    return z @ z


@case
def break_continue_else(x):
    total = 0
    for i, y in enumerate(Y):
        if y < x[0]:
            continue
        total += (y - x[1]) ** 2 * i
        if total > 300:
            break
    else:
        total = total * x[2]
    return total + i


@case
def nested_jumps(x):
    total = 0.0
    for i in range(7):
        for j in range(i, 9):
            if x[0] * j > 2:
                break
            if (i + j) % 3 == 0:
                continue
            if total > 40:
                return total * x[3]
            total += x[j % 6] ** 2
        total *= 0.9
    return total


@case
def while_until_converged(x):
    target, root, steps = 2 + x[0] ** 2, 1.0, 0
    while abs(root * root - target) > 1e-14:
        root, steps = (root + target / root) / 2, steps + 1
    return root


@case
def while_true(x):
    k, product = 0, 1
    while True:
        product *= 1 + x[k % 6] ** 2
        k += 1
        if product > 50:
            return math.log(product) + k


@case
def recurrence_in_array(x):
    level = np.zeros(len(Y))
    level[0] = x[0]
    for t in range(1, len(Y)):
        level[t] = np.tanh(x[1] * level[t - 1]) + x[2] * Y[t - 1]
    return np.sum((level - Y) ** 2)


@case
def carried_arrays_swap(x):
    a, b = x[:3], x[3:]
    for _ in range(9):
        a, b = b, np.sin(a + b[::-1])
    return a @ b


@case
def two_buffers_in_turn(x):
    old, new = x.copy(), np.zeros(6)
    for _ in range(8):
        for i in range(6):
            new[i] = 0.5 * np.cos(old[i] * old[i - 1])
        old, new = new, old
    return old @ new


@case
def long_state_in_place(x):
    state = np.tile(x, 15)
    for t in range(12):
        state *= np.cos(state[t])
        state[1:] += 0.1 * state[:-1]
        state /= np.sqrt(np.mean(state**2))
    return state[:40].sum()


@case
def arrays_made_in_a_loop(x):
    weights, total = np.ones(70) / 70, 0
    for y in Y[:9]:
        likelihood = np.exp(-((np.linspace(-1, 1, 70) * x[0] - y) ** 2))
        weights = weights * likelihood + np.cumsum(weights) * 0.01
        total += np.log(weights.sum())
        weights /= weights.sum()
    return total


@case
def views_alias(x):
    a = x * 2
    b = a[1:]
    b[0] = x[5] ** 2
    grid = a.reshape(2, 3)
    grid.T[2] *= x[:2]
    return a @ a


@case
def views_of_an_array_made_from_data(x):
    grid = np.zeros((4, 3))
    row, flat = grid[2], grid.ravel()
    grid[0, 0] = 5.0
    row[:] = x[:3]
    for k in range(5):
        flat[k + 1] += x[k] * grid[2, 0]
    return np.sum(grid**2 * np.arange(12).reshape(4, 3))


@case
def read_before_the_write_in_a_loop(x):
    memory, total = np.ones(3), 0.0
    for k in range(6):
        total += memory.sum() * x[k]
        memory[k % 3] = x[k]
    return total


@case
def writes_to_the_parameters(x):
    x[0] = x[1] * x[2]
    x *= 2
    return x @ x


@case
def conditional_write(x):
    out = np.zeros(6)
    for k in range(6):
        if x[k] > 0:
            out[k] = x[k] ** 2
        else:
            out[0] -= x[k]
    return np.sum(np.sin(out))


@case
def masks_that_depend_on_parameters(x):
    residual = Y - x[0]
    high = residual > x[1]
    residual[residual < -1] = -1
    residual[high] *= 2
    return np.sum(residual[high] * Y[high]) + np.sum(residual[~high] ** 2) + len(Y[high])


@case
def slices_that_grow(x):
    return sum(np.sum(np.exp(-(x[0] ** 2) * (i - np.arange(i))) * Y[:i]) for i in range(20)) + x[1]


@case
def lists_grow(x):
    values, pairs = [0], []
    for y in Y:
        values.append(0.5 * values[-1] + x[0] * y)
        if y > x[1]:
            pairs.append((y * x[2], values[-2]))
    return np.sum(np.array(values) ** 2) + sum(a * b for a, b in pairs) + len(pairs)


@case
def list_of_arrays(x):
    path = [x[:2]]
    for t in range(20):
        path.append(path[-1] + 0.1 * np.sin(path[-1][::-1] * x[2]) + Y[t])
    return np.vstack(path)[:, 0].sum() + np.concatenate(path).std()


@case
def list_written_by_position(x):
    totals = [0.0] * 6
    for y, g in zip(Y, GROUP, strict=True):
        totals[g] += y * x[g]
    return sum(t**2 for t in totals)


@case
def comprehensions(x):
    squares = [(y - x[g]) ** 2 for y, g in zip(Y, GROUP, strict=True) if y > -1]
    table = {name: 2 * value for name, value in zip("abc", x, strict=False)}
    nested = [[x[i] * x[j] for j in range(6)] for i in range(6)]
    return sum(squares) + table["b"] * max(v for v in table.values()) + np.array(nested)[1:, 2].sum()


@case
def array_that_changes_length(x):
    grown = np.array([x[0]])
    for k in range(7):
        grown = np.append(grown, np.sin(grown[-1]) + x[k % 6])
    return grown @ grown


@case
def unpacking(x):
    first, *middle, (last,) = x[0], *x[1:5], x[5:]
    (a, b), c = middle[:2], middle[2:]
    return first * last + a * b - c[0] * c[-1]


@case
def dicts_change_in_branches_and_loops(x):
    state = {"total": 0.0, "largest": -np.inf}
    for y in Y:
        state["total"] += y * x[0]
        if y * x[1] > state["largest"]:
            state["largest"] = y * x[1]
    state.update(extra=x[2])
    return state["total"] * state["largest"] + state.get("extra", 1) + state.get("absent", 2)


@case
def ragged_data_and_records(x):
    total = sum(np.sum((block - x[k % 6]) ** 2) for k, block in enumerate(RAGGED))
    for record in RECORDS:
        total += (record["y"] - x[0] * record["t"] / 30) ** 2
    return total


@case
def frames(x):
    residual = FRAME["y"] - x[FRAME.g.values]
    return np.sum(residual**2) + sum(FRAME["y"][i] * x[0] for i in range(len(FRAME)))


class Pair(NamedTuple):
    low: float
    high: float = 1.0

    def width(self):
        return self.high - self.low


Point = namedtuple("Point", "a b")


@dataclass
class Line:
    slope: float
    offset: float = 0.5
    seen: list = field(default_factory=list)

    def __post_init__(self):
        self.double = 2 * self.slope

    @property
    def steepness(self):
        return abs(self.slope)

    def __call__(self, t):
        return self.slope * t + self.offset

    def __add__(self, other):
        return Line(self.slope + other.slope, self.offset * other.offset)


class Base:
    scale = 3.0

    def __init__(self, centre):
        self.centre = centre

    def distance(self, t):
        return (t - self.centre) / self.scale

    @staticmethod
    def square(t):
        return t * t

    @classmethod
    def at(cls, centre):
        return cls(centre, 0.0)


class Derived(Base):
    def __init__(self, centre, total):
        super().__init__(centre)
        self.total = total

    def absorb(self, t):
        self.total += self.square(super().distance(t))


@case
def classes(x):
    line, model = Line(x[0]) + Line(x[1], offset=x[2]), Derived.at(x[3])
    for y in Y:
        model.absorb(line(y))
    pair = Pair(x[4]) if x[0] > 0 else Pair(0.0, x[5])._replace(low=x[1])
    return model.total + line.steepness * line.double + pair.width() * Point(x[0], b=x[1]).b


class Posterior:
    def __init__(self):
        self.y, self.residual = Y, None

    def fit(self, x):
        self.residual = self.y - x[0]

    def __call__(self, x):
        self.fit(x)
        return -np.sum(self.residual**2)


POSTERIOR = Posterior()


@case
def callable_object_with_scratch_attribute(x):
    return POSTERIOR(x)


def _helper(a, b=2.0, *rest, power=2, **more):
    return (a * b + sum(rest)) ** power + more.get("shift", 0)


def _doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@_doubled
def _decorated(t):
    return numpy.cos(t)


def _factorial_of(n):
    return 1 if n < 2 else n * _factorial_of(n - 1)


def _power_sum(t, n):
    return t if n == 1 else t**n + _power_sum(t, n - 1)


@case
def functions_of_every_kind(x):
    count = 0

    def shifted(t, by=x[1]):
        nonlocal count
        count += t
        return t + by + x[2]

    scaled = functools.partial(_helper, x[0], power=3)
    squares = list(map(lambda t: t * t, x))  # noqa: C417
    total = scaled(shifted(x[3]), 1.0, x[4], shift=squares[5]) + _helper(b=x[0], a=renamed_exp(x[1]))
    return (
        total
        + _decorated(x[2])
        + count * _factorial_of(5)
        + _power_sum(x[0], 4)
        + functools.reduce(_helper, x[:3])
    )


def _standardised(values):
    result = np.empty(len(values))
    for i, value in enumerate(values):
        result[i] = (value - values.mean()) / values.std()
    return result


@case
def any_library_on_data(x):
    import statistics

    centre = optimize.minimize_scalar(lambda m: np.abs(Y - m).sum()).x
    largest = 0
    for y in Y:
        largest = max(largest, y)
    shape = np.linalg.svd(X)[1] * statistics.fmean([largest, centre])
    return x @ shape + _standardised(Y) @ X @ x + x[int(largest)]


@case
def integer_arithmetic(x):
    k = int(3 * x[0]) - 7
    flags = int(x[1] > 0) + (x[2] > 0)
    return (
        x[k % 6] * (k // 2)
        + 2 ** abs(k)
        + flags
        + (k >> 1)
        + (k & 5)
        + round(x[3])
        + 1 / 2
        + (5 * x[4]) % 2
        + x[5] // 0.3
    )


@case
def stepped_ranges(x):
    total = 0.0
    for i in range(len(Y) - 1, 2, -3):
        total = 0.7 * total + Y[i] * x[0]
    for y in reversed(Y[5:20:2]):
        total = np.sin(total) + y * x[1]
    return total


@case
def counter_indexes_a_triangle(x):
    matrix, k = np.zeros((6, 6)), 0
    for i in range(6):
        for j in range(i + 1):
            matrix[i, j] = Y[k] * x[j]
            k += 1
    return np.sum((matrix @ matrix.T) ** 2)


@case
def rows_of_a_matrix(x):
    total = 0
    for row, y in zip(X, Y, strict=True):
        if y > 0:
            total += math.log1p(math.exp(row @ x))
        else:
            total -= np.dot(row, x) ** 2
    return total


@case
def several_sums_in_one_loop(x):
    first = second = 0.0
    largest = -np.inf
    for y in Y:
        z = y * x[0] + x[1]
        first += np.exp(z)
        second -= z * z
        largest = np.maximum(largest, z)
    return np.log(first) * second + largest


@case
def errstate_try_and_assert(x):
    assert x[0] < 100, f"too large: {x[0]}"
    try:
        scale = RECORDS[0]["absent"]
    except KeyError:
        scale = 2.0
    with np.errstate(all="ignore"):
        try:
            factor = np.linalg.cholesky(np.outer(x, x) + np.eye(6))
        except np.linalg.LinAlgError:
            return -np.inf
    if (size := factor.sum()) > 1000:
        raise ValueError("too large")
    return scale * size


@case
def box_prior(x):
    def log_prior(x):
        return 0.0 if np.all((x > -50) & (x < 50)) else -np.inf

    prior = log_prior(x)
    if not np.isfinite(prior):
        return -np.inf
    mean = np.exp(X @ x / 5)
    return prior - np.sum(mean) * np.sum(np.cumsum(mean) * Y)


@case
def vectorised_scalar_code(x):
    def series(t):
        total, term, k = 0.0, 1.0, 1
        while abs(term) > 1e-17:
            total, term, k = total + term, term * t / k, k + 1
        return total if t > 0 else 2 * total

    return np.sum(np.vectorize(series)(Y * x[0]))


@case
def data_added_to_an_array_that_holds_a_parameter(x):
    w = np.zeros(37)
    w[1] = x[0]
    w += Y
    w *= 2
    return w @ w


@case
def right_side_writes_to_the_target(x):
    def overwrite(w):
        w[0] = 5.0
        return x[1]

    w = x * 2
    w[0] += overwrite(w)
    return w @ w


@case
def list_written_while_it_is_looped_over(x):
    items, total = [x[0], x[1], x[2]], 0.0
    for item in items:
        items[1 + int(x[3] > 0)] = item * x[4]
        total += item
    return total


@case
def list_written_on_one_path_and_grown_on_another(x):
    items, others = [x[1]], [x[2]]
    if x[0] > 0:
        items[0] = np.sin(x[3])
    else:
        items.append(x[4] ** 2)
    if x[3] > 0:
        others[0] = x[5]
        others.append(x[0])
    return sum(items) + 2 * sum(others)


@case
def array_of_run_time_size_in_a_branch_of_a_recurrence(x):
    u, k = x[0] * Y + x[1], 0
    while k < 4:
        k += 1
        if x[2] > 0.3 * k:
            break
        u[u < 0.2] *= np.cos(x[3] + u[0])
    return u @ u


@case
def match_on_data(x):
    total = 0.0
    for k, term in enumerate(["log", ("power", 3), {"kind": "scale", "by": 2.5}, 7, ("power", 2), None]):
        match term:
            case "log" | "ln":
                total += np.log1p(x[k] ** 2)
            case ("power", order) if x[0] > 0:
                total += x[k] ** order
            case ("power", *_):
                continue
            case {"kind": "scale", **settings}:
                for y in Y:
                    total += y * settings["by"] * x[k]
            case int(count):
                total *= count * x[k]
        total += x[5]
    return total


@case
def division_only_where_it_is_safe(x):
    counts = np.maximum(np.arange(6) - 2, 0)
    return np.divide(x, counts, out=np.ones(6), where=counts != 0) @ x + (-(x[0] ** 2) // np.inf)


@case
def first_item_that_passes(x):
    k = next((i for i, total in enumerate(np.cumsum(np.exp(x))) if total > 4), 5)
    return x[k] * next(y for y in Y if y > 1) + next(t * t for t in x if t < 9)


@case
def iterator_of_data_advanced_in_a_loop(x):
    values, total = iter(Y), 0.0
    for k in range(12):
        total += next(values) * x[k % 6] ** 2
    return total


@case
def iterators_used_once_on_each_path(x):
    total = 0.0
    for k in range(9):
        terms = (t * k for t in x)
        total += sum(terms) if x[0] > 0 else max(terms)
    return total


@case
def neighbours_counted_with_booleans(x):
    return sum(((i > 0) + (i < 36)) * Y[i] * x[i % 6] ** 2 for i in range(37))


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_agrees_with_python(function):
    check_scalar(function, points(6, count=4), hessian=True)


def test_integers_of_a_loop_may_outgrow_64_bits():
    def series(x):
        total, factorial = 0.0, 1
        for k in range(1, 40):
            factorial *= k
            total += x[0] ** k / factorial + 2 ** (2 * k) * 1e-30
        return total

    value, gradient = cn.compile(series, [9.0]).value_and_grad([9.0])
    assert value == pytest.approx(series([9.0]), rel=1e-13) and gradient[0] == pytest.approx(np.exp(9))
    with pytest.raises(cn.CompileError, match="needs more than 64 bits"):
        cn.compile(lambda x: int(x[0]) ** 30 * 1e-30, [9.0])


def adds_to_rows(x):
    out = np.zeros((100, 2))
    for i in range(100):
        out[i] += x[0] * i
        out[i, :1] *= x[1]
    return np.sum(out**2)


def scales_each_row(x):
    out = np.ones((30, 2))
    for row in out:
        row *= x[:2]
    return np.sum(out**2)


def keeps_a_view_across_a_write(x):
    out = np.ones((2, 2))
    row = out[int(x[0] > 0)]
    out[:, 0] = 5
    return row.sum() * x[1]


@pytest.mark.parametrize("function", [adds_to_rows, scales_each_row, keeps_a_view_across_a_write])
def test_a_view_by_a_run_time_index_shares_a_local_arrays_memory(function):
    check_scalar(function, [[0.4, -0.7], [-1.1, 0.3]])
