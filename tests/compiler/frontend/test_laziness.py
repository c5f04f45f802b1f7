"""Where compiled code holds a value in another form than Python, what would show that is refused."""

import numpy as np
import pytest
from oracle import check_scalar

from cobnut.compiler.errors import CompileError
from cobnut.compiler.program import Program

Y = np.linspace(0, 1, 30)


def rebinds_before_use(x):
    scale = x[0]
    terms = (scale * y for y in Y)
    scale = x[1]
    return sum(terms)


def changes_what_is_read(x):
    state = np.zeros(1)
    for term in (state[0] * y + x[0] for y in Y):
        state[0] += term
    return state[0]


def maps_lazily(x):
    scale = x[0]
    terms = map(lambda y: scale * y, Y[:3])  # noqa: C417
    scale = x[1]
    return sum(terms)


def stops_early(x):
    seen = []

    def note(value):
        seen.append(value)
        return value > 0

    return any(note(value) for value in x) + len(seen)


def yields_one_buffer(x):
    def states():
        state = x.copy()
        for _ in range(3):
            state *= 2
            yield state

    return sum(state[0] for state in states())


def uses_a_long_generator_twice(x):
    terms = (x[0] * y for y in Y)
    return sum(terms) + sum(terms)


def doubled(number):
    number *= 2
    return number


def shares_an_array_without_axes(x):
    number = np.array(x[0])
    return doubled(number) + number


def stacks_a_number_or_an_array(x):
    value = x[:1] if x[0] > 0 else x[0]
    return np.sum(np.array([value + 1, 2 * value]) - x)


def asks_for_the_axes(x):
    return np.ndim(x[:1] if x[0] > 0 else x[0])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        *(
            (f, "generator reads")
            for f in (rebinds_before_use, changes_what_is_read, maps_lazily, stops_early)
        ),
        (uses_a_long_generator_twice, "only once"),
        (yields_one_buffer, "after it has yielded"),
        (shares_an_array_without_axes, "no axes"),
        *((f, "a number or an array of one") for f in (stacks_a_number_or_an_array, asks_for_the_axes)),
    ],
)
def test_it_is_refused(function, reason):
    with pytest.raises(CompileError, match=reason):
        Program(function, 2)


def terms_of(scale):
    scale = 2 * scale
    return (scale * y for y in Y)


def harmless_generators(x):
    def steps(start):
        state = start.copy()
        for y in Y:
            state = state * 0.9 + y
            yield state

    total, out = sum(terms_of(x[0])), np.zeros(len(Y))
    for i, (state, term) in enumerate(zip(steps(x), terms_of(x[1]), strict=True)):
        out[i] = state[0] * term
        total += state[1]
    return total + out.sum()


def one_name_for_an_array_without_axes(x):
    first = x[0]
    number = np.asarray(first)
    number += 1
    number *= np.where(x[1] > 0, x[1], 2.0)
    return number * first


def grows_into_an_array(x):
    total = 0
    for y in Y:
        total = total + y * x[:1]
    return np.sum(np.array([total, 2 * total]) * x) + total.ndim


@pytest.mark.parametrize(
    "function", [harmless_generators, one_name_for_an_array_without_axes, grows_into_an_array]
)
@pytest.mark.filterwarnings("ignore:An .n, 1. column")
def test_what_cannot_tell_still_compiles(function):
    check_scalar(function, [[0.4, -0.7], [-1.1, 0.3]])
