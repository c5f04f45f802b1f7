"""Writes to arguments and globals: on a copy where no call depends on an earlier one, and else refused."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check_scalar, differences
from scipy.integrate import quad
from scipy.ndimage import median_filter

import cobnut as cn

T = np.linspace(-2, 2, 30)
POINTS = np.array([[0.7, 1.3], [-0.9, 0.4], [1.6, -0.8], [-25.0, 11.0], [0.7, 1.3]])
rate = 1.0
SETTINGS = {"slope": 0.0, "offset": 2.0}


def fresh():
    arrays = {"y": np.sin(T), "work": np.ones(30), "full": np.arange(5.0), "cov": np.eye(6) + 0.1}
    others = {"free": np.array([3, 0]), "items": [1.0, "two", 3.0], "named": {"a": 1.0, "b": 2.0}}
    others["both"] = [arrays["y"], arrays["work"]]
    return SimpleNamespace(**arrays, **others, grid=np.zeros((30, 2), order="F"))


def overwrites(p, d):
    d.work[:] = p[0] * T
    d.work += p[1]
    np.sin(d.work, out=d.work)
    return d.work @ d.y


def clears_and_adds(p, d):
    if p[0] < -20:
        return p[0]
    work = d.work
    work *= 0
    for k in range(2):
        work += p[k] * T**k
    return np.sum((work - d.y) ** 2)


def fills_in_a_loop(p, d):
    for i in range(len(T)):
        d.grid[i, 0] = p[0] * T[i] + (0.5 * d.grid[i - 1, 0] if i else p[1])
    return np.sum((d.grid + 1) ** 2)


def sets_the_free_ones(p, d):
    d.full[d.free] = p
    return np.polyval(d.full, 0.7) * p[0]


def sets_a_diagonal(p, d):
    np.fill_diagonal(d.cov, 2 + np.sin(p[0]) + p[1] ** 2)
    return np.linalg.slogdet(d.cov)[1]


def cleans_its_data(p, d):
    if p[0] < -20:
        return p[0]
    d.y[d.y < 0] = 0.0
    return np.sum((d.y - p[0] * T) ** 2) * p[1] + np.median(d.y)


def sets_items(p, d):
    d.items[-1], d.named["a"] = p
    d.named.update(c=p[0] * p[1])
    SETTINGS["slope"] = p[1]
    return d.items[0] * d.items[2] + sum(d.named.values()) * line(3.0)


def line(t):
    return SETTINGS["slope"] * t + SETTINGS["offset"]


def decay(t):
    return np.exp(-rate * t)


def sets_a_global(p, d):
    global rate
    rate = 1 + np.sin(p[0]) ** 2
    if p[1] > 0:
        rate *= 2
    return decay(0.5) * p[1] + quad(decay, 0, 1)[0]


def held_in_a_container(p, d):
    d.work[:] = p[0] * T + p[1]
    return np.sum(np.vstack(d.both) ** 2)


@pytest.mark.parametrize(
    "function",
    [
        *(overwrites, clears_and_adds, fills_in_a_loop, sets_the_free_ones, sets_a_diagonal),
        *(cleans_its_data, sets_items, sets_a_global, held_in_a_container),
    ],
)
def test_it_agrees_with_python_call_after_call(function):
    own, data = fresh(), fresh()
    target = cn.compile(lambda p: function(p, own), POINTS[0])
    for point in POINTS:
        value, gradient = target.value_and_grad(point)
        assert_allclose(value, function(point, data), rtol=1e-10)
        assert_allclose(gradient, differences(lambda p: function(p, data), point, 1e-4), rtol=1e-6, atol=1e-8)


def test_arguments_are_borrowed_too():
    target = cn.compile(overwrites, POINTS[0], args=(fresh(),))
    assert_allclose(target.value(POINTS[1]), overwrites(POINTS[1], fresh()))


def rescales(p, d):
    d.y /= p[0]
    return d.y @ d.y


def shifts_by_data(p, d):
    d.y -= 1.0
    return p[0] * d.y.sum()


def counts_before_cleaning(p, d):
    missing = np.sum(d.y < 0)
    d.y[d.y < 0] = 0.0
    return p[0] * missing


def sets_an_item_sometimes(p, d):
    if p[0] > 5:
        d.named["a"] = p[1]
    return d.named.get("a") * p[0]


def remembers_having_been_there(p, d):
    if p[0] > 5:
        d.named["seen"] = True
    return p[0] * ("seen" in d.named)


def sets_an_attribute_sometimes(p, d):
    if p[0] > 5:
        d.full = p[1] * np.ones(5)
    return d.full[0] * p[0]


def keeps_the_best(p, d):
    global rate
    rate = max(rate, p[0])
    return rate


def appends(p, d):
    d.items[0] = p[0]
    d.items.append(p[1])
    return p[0] * len(d.items)


def writes_through_a_choice(p, d):
    d.work[:] = p[0]
    chosen = d.work if p[0] > 0 else d.y.copy()
    chosen[0] = p[1]
    return p[0]


@pytest.mark.parametrize(
    "function",
    [
        *(rescales, shifts_by_data, counts_before_cleaning, sets_an_item_sometimes, appends),
        *(remembers_having_been_there, sets_an_attribute_sometimes, keeps_the_best, writes_through_a_choice),
    ],
)
def test_state_is_refused_and_the_data_stay_as_they_were(function):
    data, before = fresh(), rate
    with pytest.raises(cn.CompileError, match=r"changes? between calls") as caught:
        cn.compile(lambda p: function(p, data), [1.0, 1.0])
    assert caught.value.location.filename == __file__ and rate == before
    for name, value in vars(fresh()).items():
        assert_array_equal(getattr(data, name), value)


def test_state_that_only_a_far_point_would_leave_stops_the_run():
    def function(p, d):
        if p[0] < 5:
            d.work[:] = p[0]
        return d.work @ T**2

    target = cn.compile(function, [1.0], args=(fresh(),))
    with pytest.raises(cn.CompileError, match=r"(?s)changes between calls.*d\.work @"):
        target.value([6.0])


def test_an_external_call_cannot_miss_a_write():
    in_python = cn.external(decay)

    def function(p):
        global rate
        rate = p[0]
        return in_python(p[1])

    with pytest.raises(cn.CompileError, match="stays in Python"):
        cn.compile(function, [1.0, 1.0])


def test_an_external_call_that_cannot_see_the_writes():
    in_python, data = cn.external(lambda t: np.sin(t)), fresh()
    target = cn.compile(lambda p: overwrites(p, data) * in_python(p[1]), POINTS[0])
    assert_allclose(target.value(POINTS[1]), overwrites(POINTS[1], fresh()) * np.sin(POINTS[1, 1]))
    peeking = cn.external(lambda t: t * data.work[0])
    with pytest.raises(cn.CompileError, match="stays in Python"):
        cn.compile(lambda p: overwrites(p, data) * peeking(p[1]), POINTS[0])


def filters(p):
    belief, total = np.ones(2) / 2, 0.0
    for t, y in enumerate(T):
        if t > 0 and y < p[0]:
            belief = belief @ [[0.9, 0.1], [0.2, 0.8]]
        belief *= 1 / (1 + (y - p) ** 2)
        total += np.log(belief.sum())
        belief /= belief.sum()
    return total


def test_an_array_that_a_branch_rebinds_is_updated_in_place():
    check_scalar(filters, POINTS)


def test_a_write_through_an_empty_mask_leaves_data_known():
    image = np.outer(T[:5], T[:5])

    def repairs(p):
        gaps = np.isnan(image)
        image[gaps] = median_filter(image, size=3)[gaps]  # which runs only on known arrays
        return np.sum((p[0] * image - p[1]) ** 2)

    check_scalar(repairs, POINTS)


def test_data_may_hold_a_proxy_of_what_has_gone():
    data = fresh()
    data.parent = weakref.proxy(np.ones(1))
    target = cn.compile(lambda p: overwrites(p, data), POINTS[0])
    assert_allclose(target.value(POINTS[1]), overwrites(POINTS[1], fresh()))
