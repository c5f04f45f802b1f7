"""`try` and `except` give what they give in Python, on either side of each error."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import check_scalar
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import cobnut as cn

Y = np.linspace(-2, 2, 40)
POINTS = [[0.7, 1.3], [-0.9, 0.4], [1.6, -0.8], [-2.5, -1.1], [4.0, 3.5]]


def component(x):
    try:
        if x < 0:
            raise ValueError(f"{x} is negative")
        return -x
    except ValueError:
        return -np.inf


def mixture(p):
    return np.logaddexp(component(p[0]), -(p[1] ** 2) / 2)


def log_or_nothing(x):
    try:
        return math.log(x)
    except Exception:
        return -np.inf


def mixture_in_a_loop(p):
    return sum(np.logaddexp(log_or_nothing(p[0] - y), p[1] * y) for y in Y)


def best_of_two(p):
    return max(log_or_nothing(p[0]), log_or_nothing(p[1]), -3.0)


def only_the_last_counts(p):
    for y in Y:
        last = log_or_nothing(p[0] + y + 3)
    return last * p[1]


def skips_terms(p):
    total = 0.0
    for y in Y:
        try:
            total += p[1]  # stays, though the next line fails
            total += math.sqrt(y - p[0])
        except ValueError:
            continue
        total += y * p[0]
    return total


def stops_part_way(p):
    total, count, out = 0.0, 0, np.zeros(len(Y))
    try:
        for i, y in enumerate(Y):
            last = y * p[1]
            out[i] = math.log(p[0] - y)
            total += out[i]
            count += 1
        last = 0.0
    except ValueError:
        total -= count * p[1]
    return total + last + out @ out


def stops_part_way_on_data(p):
    counts, seen = np.zeros(2), []
    try:
        for y in Y:
            counts[0] += 1
            seen.append(y)
            math.log(-y)
    except ValueError:
        pass
    return counts[0] * p[0] + len(seen) * p[1]


def checked(x):
    assert x < 3, "too large"
    if x < -2:
        raise KeyError("low")
    return math.acos(x / 1.5)


def several_handlers(p):
    value = None
    try:
        try:
            value = checked(p[0])
        except ValueError:
            value = checked(p[1] - 1.5)
        else:
            value += 1
    except AssertionError:
        return p[1] ** 2
    except (KeyError, ValueError):
        value = p[0] * p[1]
    return value


def translated(p):
    def inner(x):
        try:
            return math.log(x)
        except ValueError:
            raise RuntimeError("no logarithm") from None

    try:
        return inner(p[0]) + inner(p[1])
    except RuntimeError:
        return p[0] - p[1]


def out_of_range(p):
    try:
        return Y[int(abs(p[0]) * 20 + 0.5)] * p[1]
    except IndexError:
        return -p[1]


def index_arrays(p):
    try:
        return np.sum(Y[p[0] < Y]) * p[1] + np.sum(Y[(np.abs(p) * 20 + 0.5).astype(int)])
    except IndexError:
        return -p[1]


def overflow(p):
    try:
        return 1 / (1 + math.exp(300 * p[0])) + p[1]
    except OverflowError:
        return 7 * p[1]


def python_divides_by_zero(p):
    try:
        return p[1] + min(1 / math.exp(-60 * p[0] ** 2), 5)
    except ZeroDivisionError:
        return -p[1]


def numpy_does_not(p):
    try:
        return p[1] + np.isinf(1 / np.exp(-60 * p[0] ** 2))
    except ZeroDivisionError:
        return -p[1]


def fallback_for(order):
    def function(p):
        matrix = p[0] * np.eye(order) + 0.01 * p[1]
        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            factor = np.linalg.cholesky(matrix + 5 * np.eye(order))
        return factor.sum()

    return function


def unbracketed(p):
    try:
        return brentq(lambda x: x**3 - p[0], 0, 1.3) * p[1]
    except ValueError:
        return p[0]


def inside_a_solver(p):
    def rate(t, y):
        try:
            return -math.sqrt(p[0]) * y
        except ValueError:
            return -y

    return p[1] * solve_ivp(rate, (0, 1), [1.0], rtol=1e-9, atol=1e-12).y[0, -1]


def in_a_while_loop(p):
    x, turns = p[0] + 3, 0
    try:
        while turns < 9:
            x = math.log(x) + 0.1 * p[1]
            turns += 1
    except ValueError:
        pass
    return x + turns


def cleans_up_on_every_path(p):
    total = 0.0
    for y in Y:
        step = y * p[1]
        try:
            if y > p[0] + 2:
                break
            total += math.log(p[0] - y)
        except ValueError:
            continue
        else:
            step *= 2
        finally:
            total += step
        total += 1
    return total


def cleans_up_on_the_way_out(p):
    def inner(x, notes):
        scale = 2 * x
        try:
            if x > 3:
                return x * x
            scale = math.sqrt(x)
            return scale + checked(x)
        finally:
            for y in Y:
                notes[0] += scale * y * y

    notes = [0.0]
    try:
        value = inner(p[0], notes) + inner(p[1], notes)
    except (ValueError, KeyError):
        value = p[1]
    return value + notes[0]


def fails_while_cleaning_up(p):
    value = 0.0
    try:
        try:
            value = {"a": 1}["b"]
        finally:
            value += p[1] + math.log(p[0])
    except KeyError:
        return value
    except ValueError:
        return -p[0]


def raises_again(p):
    value = 1.0
    try:
        try:
            value = checked(p[0]) + np.linalg.cholesky(p[1] * np.eye(2))[0, 0]
        except Exception as error:
            value = 3 * p[1]
            if isinstance(error, np.linalg.LinAlgError):
                raise RuntimeError(f"no factor: {error}") from error
            if p[1] > 2:
                raise error
            raise
    except KeyError:
        return value + p[0]
    except (AssertionError, RuntimeError):
        return value * p[0]
    except ValueError:
        return value - p[0]
    return value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        *(mixture, mixture_in_a_loop, best_of_two, only_the_last_counts, skips_terms, stops_part_way),
        *(several_handlers, translated, out_of_range, overflow, python_divides_by_zero, numpy_does_not),
        *(*map(fallback_for, (3, 8, 45)), unbracketed, inside_a_solver, in_a_while_loop),
        *(stops_part_way_on_data, index_arrays, cleans_up_on_every_path, cleans_up_on_the_way_out),
        *(fails_while_cleaning_up, raises_again),
    ],
)
def test_it_agrees_with_python(function):
    check_scalar(function, [*POINTS, [0.7, -0.3]])


def test_a_helpers_handler_is_no_bound_unless_it_makes_the_density_zero():
    def summed(p):
        return component(p[0]) - p[1] ** 2 / 2

    assert cn.compile(mixture, [1.0, 1.0]).within_walls.inferred_bounds == {}
    assert cn.compile(summed, [1.0, 1.0]).within_walls.inferred_bounds == {"theta[0]": (0, math.inf)}


def test_a_helper_that_makes_the_density_zero_may_catch_errors_inside_a_solver():
    def rate(t, y, k):
        if k < 0:
            raise ValueError
        return -k * y

    def likelihood(k, method="RK45"):
        try:
            return -solve_ivp(rate, (0, 1), [1.0], method, args=(k,)).y[0, -1]
        except ValueError:
            return -np.inf

    assert cn.compile(lambda p: likelihood(p[0]) - p[0], [1.0]).value([-1.0]) == -np.inf
    assert cn.compile(lambda p: np.logaddexp(likelihood(p[0]), 2), [1.0]).value([-1.0]) == 2
    with pytest.raises(cn.CompileError, match="cannot leave"):
        cn.compile(lambda p: np.logaddexp(likelihood(p[0], "BDF"), 0), [1.0])


def test_a_caught_domain_error_cannot_come_out_finite():
    def function(p):
        try:
            return max(0.0, math.log(p[0]))
        except ValueError:
            return -np.inf

    assert cn.compile(function, [2.0]).value([-1.0]) == -np.inf


def test_a_handler_carries_on_after_an_external_call():
    root = cn.external(lambda x: math.sqrt(x))

    def function(p):
        try:
            return root(p[0])
        except ValueError:
            return 3 * p[0]

    target = cn.compile(function, [4.0])
    assert_allclose(np.hstack(target.value_and_grad([4.0])), [2, 0.25], rtol=1e-6)
    assert_allclose(np.hstack(target.value_and_grad([-1.0])), [-3, 3])


def test_a_handler_for_numpys_errors_is_refused():
    def function(p):
        try:
            with np.errstate(all="raise"):
                return np.log(p[0])
        except Exception:
            return 0.0

    with pytest.raises(cn.CompileError, match="floating-point errors"):
        cn.compile(function, [2.0])


def test_a_handler_may_show_its_exception_but_not_look_inside(capsys):
    def function(p, reads=lambda error: False):
        try:
            return checked(p[0])
        except (ValueError, KeyError) as error:
            print(f"failed: {error}")
            if p[0] > 0 or reads(error):
                raise
            return p[0]

    target = cn.compile(function, [0.5])
    assert target.value([-2.5]) == -2.5 and capsys.readouterr().out == "failed: KeyError\n"
    with pytest.raises(ValueError, match="raised again"):
        target.value([2.0])
    for reads in (lambda e: "low" in str(e), lambda e: str(e) == "low", lambda e: e.args[0] == "low"):
        with pytest.raises(cn.CompileError):
            cn.compile(function, [0.5], args=(reads,))


def test_a_jump_out_of_finally_is_refused():
    def function(p):
        try:
            math.log(p[0])
        finally:
            return p[0]  # noqa: B012

    with pytest.raises(cn.CompileError, match="hides every error"):
        cn.compile(function, [2.0])
