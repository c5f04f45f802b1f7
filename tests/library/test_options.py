"""Every option of every function in the library's tables is either obeyed or refused."""

import ast
import contextlib
import dis
import inspect
import pkgutil

import numpy as np
import pytest
from library_examples import COMPLEX_VARIABLES, NAMESPACE, PREAMBLE, X, function_of, lines_of

from cobnut import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.program import Program
from cobnut.library.numpy import elementwise
from cobnut.library.scipy import special

registry.load_all()

# These allow a shortcut or help a solver, and leave the answer as it is.
HINTS = {
    "overwrite_a", "overwrite_b", "overwrite_ab", "check_finite", "kind", "stable", "optimize", "copy",
    "flush", "fprime", "jac", "jac_sparsity", "Dfun", "col_deriv", "mxstep", "printmessg", "dense_output",
    "overwrite_x", "workers", "format",
}  # fmt: skip
SWITCHES = (
    "keepdims", "endpoint", "retstep", "sparse", "increasing", "rowvar", "bias", "density", "upper", "lower",
    "unit_diagonal", "reverse", "strict", "extrapolate",
)  # fmt: skip
COUNTS = ("k", "offset", "axis1", "axis2", "n", "N", "M", "ddof", "decimals", "ndigits", "start", "der")
NUMBERS = (
    "left", "nan", "posinf", "neginf", "prepend", "append", "dx", "rtol", "atol", "rel_tol", "abs_tol",
    "cval", "truncate", "base", "default", "constant_values", "a_min", "a_max", "min", "max", "rcond",
    "step",
)  # fmt: skip
VALUES = {
    **{name: [True, False] for name in SWITCHES},
    **{name: [0, 1, -1, 2] for name in COUNTS},
    **{name: [0.3] for name in NUMBERS},
    "right": [True, 0.3],
    "axis": [0, 1, -1, None, (0, 1)],
    "axes": [1, (1, 0)],
    "dtype": [float, int, bool],
    "initial": [0, 2.0, -2.0],
    "where": [np.arange(6) % 2 == 0, False],
    "order": ["F", "A"],
    "ord": [1, 3, np.inf, -np.inf, 0],
    "mode": ["same", "valid", "full", "wrap", "constant", "r", "complete"],
    "side": ["left", "right"],
    "indexing": ["ij"],
    "bc_type": ["natural", "clamped"],
    "method": ["nearest"],
    "fill_value": [0.3, None],
    "metric": ["cityblock", "cosine"],
    "assume_a": ["pos", "sym", "upper triangular"],
    "trans": [1, "C"],
    "UPLO": ["U"],
    "shape": [(2, 3)],
    "range": [(0.2, 0.6)],
    "ndmin": [3],
    "num": [3],
    "bins": [3],
    "minlength": [9],
    "edge_order": [2],
}
# Part of the real result is arbitrary, or has a shape that depends on values. Examples cover the rest.
UNCOMPARABLE = {
    "numpy.empty", "numpy.empty_like", "scipy.linalg.cho_factor", "numpy.linalg.eigh", "scipy.linalg.eigh",
    "scipy.linalg.lstsq", "numpy.partition", "numpy.argpartition",
}  # fmt: skip


def real_function(name):
    with contextlib.suppress(AttributeError):  # gone from this version, or a column's own method
        return pkgutil.resolve_name(name)


def options(function):
    """Some functions written in C have no signature."""
    with contextlib.suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters.values())


def is_named(option):
    return option.kind in (option.POSITIONAL_OR_KEYWORD, option.KEYWORD_ONLY)


ENTRIES = {name: entry for name, entry in registry.BY_NAME.items() if not name.startswith("cobnut.")}
REAL = {name: real_function(name) for name in ENTRIES}
SIGNED = [name for name in ENTRIES if options(REAL[name])]


def test_an_argument_means_by_position_what_it_means_to_the_real_function():
    wrong = []
    for name in SIGNED:
        ours, real = (
            [option for option in options(function) if option.kind <= option.POSITIONAL_OR_KEYWORD]
            for function in (ENTRIES[name].function, REAL[name])
        )
        is_method = name.startswith("numpy.ndarray.")
        for position, (our, their) in enumerate(zip(ours, real, strict=False)):
            if is_named(their) and our.name != their.name and not (is_method and position == 0):
                wrong.append((name, our.name, their.name))
    assert wrong == []


def test_defaults_are_the_real_functions():
    wrong = []
    for name in SIGNED:
        real = {option.name: option.default for option in options(REAL[name])}
        for option in options(ENTRIES[name].function):
            ours, theirs = option.default, real.get(option.name)
            if all(isinstance(d, (int, float, str)) for d in (ours, theirs)) and repr(ours) != repr(theirs):
                wrong += [] if ours == theirs else [(name, option.name, ours, theirs)]
    assert wrong == []


def unread_options(function):
    if not inspect.isfunction(function):
        return set()
    read = set(function.__code__.co_cellvars)
    for instruction in dis.get_instructions(function):
        if "LOAD_FAST" in instruction.opname:
            read.update(np.atleast_1d(instruction.argval))
    return {
        option.name
        for option in options(function)
        if option.default is not option.empty or option.kind == option.VAR_KEYWORD
    } - read


def test_only_hints_are_accepted_and_never_read():
    assert unread_options(lambda a, axis=0, out=None: a.sum(axis)) == {"out"}
    unread = {
        name: unread_options(entry.function) - HINTS for name, entry in (ENTRIES | registry.METHODS).items()
    }
    silent = ("logging.", "warnings.")
    assert {name: found for name, found in unread.items() if found and not str(name).startswith(silent)} == {}


@pytest.mark.slow
def test_every_entry_is_reached_by_an_example(tmp_path, monkeypatch):
    used, use = set(), calls.use
    monkeypatch.setattr(calls, "use", lambda entry, *rest: used.add(id(entry)) or use(entry, *rest))
    for example in lines_of("examples.txt") + lines_of("edges.txt"):
        with contextlib.suppress(ValueError, IndexError):
            Program(function_of(example, tmp_path), len(X))
    for example in lines_of("complex_examples.txt"):
        with contextlib.suppress(CompileError):  # the result is complex
            Program(function_of(example, tmp_path, COMPLEX_VARIABLES), len(X))
    tabulated = {
        *(f"numpy.{name}" for name in (*elementwise.UFUNCS, "i0")),
        *(f"math.{name}" for name in (*elementwise.MATH, *special.MATH)),
        *(f"scipy.special.{name}" for name in special.SPECIAL),
    }
    with_tests_of_their_own = (
        "operator.", "logging.", "warnings.", "scipy.stats.norm", "scipy.integrate.odeint",
        "builtins.print", "builtins.str", "builtins.repr", "builtins.format", "cmath.",
        "scipy.integrate.ode", "scipy.fft.", "numpy.fft.",
    )  # fmt: skip
    missed = {name for name, entry in ENTRIES.items() if id(entry) not in used and REAL[name]} - tabulated
    assert sorted(name for name in missed if not name.startswith(with_tests_of_their_own)) == []


# Each option of the real function is added to a call that an example makes.


class Recorder(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("record", ast.Load()), [node.func, *node.args], node.keywords)


@pytest.fixture(scope="module")
def example_calls():
    """For each entry, the arguments that the examples give it."""
    names, found = {id(function): name for name, function in REAL.items()}, {}

    def record(function, /, *args, **kwargs):
        kwargs_of_entry = {key: value for key, value in kwargs.items() if key != "out"}
        owner = getattr(function, "__self__", None)
        if isinstance(owner, np.ndarray):
            found.setdefault(f"numpy.ndarray.{function.__name__}", []).append(
                ((owner, *args), kwargs_of_entry)
            )
        elif id(function) in names:
            found.setdefault(names[id(function)], []).append((args, kwargs_of_entry))
        return function(*args, **kwargs)

    for example in lines_of("examples.txt"):
        namespace = NAMESPACE | {"record": record}
        tree = Recorder().visit(ast.parse(f"{PREAMBLE}    {example}"))
        exec(compile(ast.fix_missing_locations(tree), "example", "exec"), namespace)
        namespace["function"](X.copy())
    for name, real in REAL.items():
        if isinstance(real, np.ufunc):
            found.setdefault(name, [(tuple(np.split(X, 4)[: real.nin]), {})])
    return found


def lifted(value, one):
    """The same value, but depending on a parameter."""
    if isinstance(value, (list, tuple)):
        return type(value)([lifted(item, one) for item in value])
    if isinstance(value, (np.ndarray, np.floating)):
        return (value * one).astype(value.dtype)
    return value


def digest(result):
    """The shape, type and contents, in a vector whose own length is fixed."""
    if isinstance(result, (tuple, list)):
        return np.concatenate([digest(part) for part in result])
    array = np.asarray(result(np.linspace(0.1, 6.5, 9)) if callable(result) else result)
    total = np.sum(np.ravel(array) * np.cos(np.arange(array.size)))
    return np.array([*array.shape, array.dtype == float, array.dtype == bool, total], dtype=float)


def call_of(name, args, kwargs):
    real, method = REAL[name], name.rpartition(".")[2]

    def function(x):
        first, *rest = lifted(args, x[0])
        if name.startswith("numpy.ndarray."):
            result = getattr(first, method)(*rest, **kwargs)
        else:
            result = real(first, *rest, **kwargs)
        return digest(first if result is None else result)

    return function


def real_digest(name, args, kwargs):
    with contextlib.suppress(Exception):  # these options do not go together
        return call_of(name, args, kwargs)(np.ones(1))


def shows_its_effect(name, args, kwargs, option):
    """Compare with the real function at each value. Say whether one was refused or made a difference."""
    usual, shown = real_digest(name, args, kwargs), False
    for value in VALUES.get(option, ()):
        if (expected := real_digest(name, args, kwargs | {option: value})) is not None:
            try:
                actual = Program(call_of(name, args, kwargs | {option: value}), 1).value([1.0])
            except CompileError:
                shown = True
                continue
            np.testing.assert_allclose(actual, expected, 1e-8, 1e-10, err_msg=f"{name}: {option}={value!r}")
            shown |= not np.array_equal(expected, usual)
    return shown


# Entries that share their code, as a function and a method do, share the proof that an option acts.
FAMILIES = {}
for _name in SIGNED:
    FAMILIES.setdefault(getattr(ENTRIES[_name].function, "__code__", _name), []).append(_name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES.values(), ids=lambda family: family[0])
def test_each_option_is_obeyed_or_refused(family, example_calls):
    accepted, shown = set(), set()
    for name in filter(example_calls.__contains__, family):
        ours, uses = inspect.signature(ENTRIES[name].function), example_calls[name]
        shown.update(*(ours.bind(*args, **kwargs).arguments for args, kwargs in uses))
        for option in {option.name for option in options(REAL[name]) if is_named(option)} - {"out"}:
            if option not in ours.parameters:
                with pytest.raises(CompileError):
                    calls.use(ENTRIES[name], name, uses[0][0], uses[0][1] | {option: None})
            elif option not in HINTS and name not in UNCOMPARABLE and not any(map(callable, uses[0][0])):
                accepted.add(option)
                if any(shows_its_effect(name, args, kwargs, option) for args, kwargs in uses):
                    shown.add(option)
    assert accepted <= shown, "no example or value shows what these do"
