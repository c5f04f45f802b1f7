"""NumPy's functions of whole arrays, on complex ones. Most are linear, and act on each part alone."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import ON_COMPLEX, Overload
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.values import complexes
from cobnut.compiler.frontend.values.arrays import Complex
from cobnut.compiler.frontend.values.complexes import is_complex, is_complex_type
from cobnut.library.complexes import scalars
from cobnut.library.complexes.elementwise import mapped, on_complex, takes_complex
from cobnut.library.signatures import Axis, DType, Numeric

Rule = Callable[[Overload, str, Sequence[Any], dict[str, Any]], Any]


def _spellings(names: str) -> list[str]:
    return [f"{owner}.{name}" for name in names.split() for owner in ("numpy", "numpy.ndarray")]


def linear_in(*operands: str | int) -> Rule:
    """Each operand is a parameter's name or position. The function must be linear in all of them at once."""

    def rule(entry: Overload, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        signature = inspect.signature(entry.function)
        names = [list(signature.parameters)[k] if isinstance(k, int) else k for k in operands]
        halves = [signature.bind(*args, **kwargs) for _ in range(2)]
        for key, value in list(halves[0].arguments.items()):
            if value is None:
                continue
            if key in names:
                halves[0].arguments[key], halves[1].arguments[key] = complexes.parts(value)
            elif is_complex_type(value):
                halves[0].arguments[key] = halves[1].arguments[key] = float
            elif key == "dtype" or is_complex(value):
                raise complexes.unsupported(name)
        return complexes.joined(*(calls.use(entry, name, half.args, half.kwargs) for half in halves))

    return rule


_OF_FIRST = """
    array asarray asanyarray ascontiguousarray astype copy reshape ravel flatten flat transpose T mT swapaxes
    matrix_transpose moveaxis expand_dims squeeze atleast_1d atleast_2d broadcast_to flip flipud fliplr roll
    repeat tile concatenate stack vstack hstack column_stack dstack array_split split take take_along_axis
    delete diag diagonal tril triu trace cumsum round around
"""
_LINEAR: dict[str, tuple[str | int, ...]] = {
    _OF_FIRST: (0,),
    "zeros": (),
    "full": ("fill_value",),
    "sum": ("a", "initial"),
    "append": ("arr", "values"),
    "insert": ("arr", "values"),
    "pad": ("array", "constant_values"),
    "where": ("x", "y"),
    "select": ("choicelist", "default"),
    "interp": ("fp", "left", "right"),
    "bincount": ("weights",),
}
for _names, _operands in _LINEAR.items():
    ON_COMPLEX.update(dict.fromkeys(_spellings(_names), linear_in(*_operands)))
ON_COMPLEX["numpy.lib._index_tricks_impl.AxisConcatenator.__getitem__"] = lambda entry, name, args, _: (
    complexes.on_parts(
        lambda key: entry.function(args[0], tuple(key)),
        [args[1]] if not isinstance(args[1], tuple) else args[1],
    )
)


def _block_parts(item: object, position: int) -> object:
    if isinstance(item, list):
        return objects().own([_block_parts(inner, position) for inner in item])
    return complexes.parts(item)[position]


on_complex("numpy.block", interpreted=False)(
    lambda arrays: Complex(*(calls.call(np.block, _block_parts(arrays, k)) for k in range(2)))
)


def _of_real_values(entry: Overload, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Complex:
    """For what fills a new array with ones."""
    real = linear_in()(entry, name, args, kwargs).real
    return Complex(real, calls.call(np.zeros_like, real))


ON_COMPLEX.update(dict.fromkeys(_spellings("ones eye identity"), _of_real_values))


@on_complex("numpy.full_like")
def _full_like(a: Numeric, fill_value: Numeric, dtype: DType = None, *, shape: Axis = None) -> np.ndarray:
    kind = np.asarray(a).dtype if dtype is None else dtype
    return np.full(np.shape(a) if shape is None else shape, fill_value, kind)


on_complex("numpy.zeros_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape))
on_complex("numpy.ones_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape))


def _of_shape(entry: Overload, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    return calls.use(entry, name, [complexes.parts(args[0])[0], *args[1:]], kwargs)


def _writing(entry: Overload, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    target, value = inspect.signature(entry.function).bind(*args, **kwargs).args
    if not complexes.is_complex_array(target):
        raise complexes.unsupported(name)
    complexes.write(target, value, entry.function)


ON_COMPLEX.update(dict.fromkeys(_spellings("shape ndim size isscalar iterable"), _of_shape))
ON_COMPLEX.update(dict.fromkeys(_spellings("fill copyto fill_diagonal"), _writing))
on_complex("numpy.ndarray.dtype", "numpy.result_type", interpreted=False)(lambda *_: np.dtype(complex))


# Products


def _expanded(product: Callable[[list[Any]], object], factors: list[Any], first: int = 0) -> Any:
    """A product that is linear in each of its factors, as a sum of real ones."""
    position = next((k for k in range(first, len(factors)) if is_complex(factors[k])), None)
    if position is None:
        return product(factors)
    real, imag = (
        _expanded(product, [*factors[:position], part, *factors[position + 1 :]], position + 1)
        for part in complexes.parts(factors[position])
    )
    if not isinstance(real, Complex):
        return Complex(real, imag)
    return mapped(
        lambda z, w: scalars.Pair(scalars.minus(z.real, w.imag), scalars.plus(z.imag, w.real)), real, imag
    )


def multilinear(conjugated: int | None = None) -> Rule:
    def rule(entry: Overload, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        bound = inspect.signature(entry.function).bind(*args, **kwargs)
        factors = [calls.call(np.conj, a) if k == conjugated else a for k, a in enumerate(bound.args)]
        if not is_complex(factors) or any(map(is_complex_type, bound.arguments.values())):
            raise complexes.unsupported(name)
        return _expanded(lambda real: calls.use(entry, name, real, bound.kwargs), factors)

    return rule


_PRODUCTS = [*_spellings("matmul dot inner outer tensordot einsum kron cross convolve"), "operator.matmul"]
_PRODUCTS += [f"scipy.signal.{name}" for name in ("convolve", "convolve2d", "fftconvolve", "oaconvolve")]
ON_COMPLEX.update(dict.fromkeys(_PRODUCTS, multilinear()))
ON_COMPLEX.update(dict.fromkeys(("numpy.vdot", "numpy.vecdot", "numpy.linalg.vecdot"), multilinear(0)))
ON_COMPLEX.update(dict.fromkeys(("numpy.correlate", "scipy.signal.correlate"), multilinear(1)))


@on_complex(*_spellings("cumprod"))
def _cumprod(a: np.ndarray, axis: int | None = None) -> np.ndarray:
    running = np.array(np.ravel(a) if axis is None else np.moveaxis(a, axis, 0))
    for k in range(1, len(running)):
        running[k] = running[k - 1] * running[k]
    return running if axis is None else np.moveaxis(running, 0, axis)


@on_complex(*_spellings("prod"))
def _prod(a: np.ndarray, axis: int | None = None) -> Numeric:
    factors = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
    product = np.ones(factors.shape[1:], complex)[()]
    for factor in factors:
        product = product * factor
    return product


@on_complex(*_spellings("var"))
def _var(a: np.ndarray, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    return np.add(*[np.var(part, axis, ddof=ddof, keepdims=keepdims) for part in (np.real(a), np.imag(a))])


on_complex("numpy.nan_to_num")(lambda x: np.nan_to_num(np.real(x)) + 1j * np.nan_to_num(np.imag(x)))
on_complex(*_spellings("any"))(lambda a, axis=None: np.any(np.not_equal(a, 0), axis))
on_complex(*_spellings("all"))(lambda a, axis=None: np.all(np.not_equal(a, 0), axis))
on_complex("numpy.broadcast_arrays")(
    lambda *args: tuple([np.broadcast_to(a, np.broadcast_shapes(*[np.shape(b) for b in args])) for a in args])
)
takes_complex(
    *_spellings("mean average std diff gradient trapezoid trapz"),
    *_spellings("polyval linspace meshgrid vander tolist nansum nanmean"),
    *(f"scipy.integrate.{name}" for name in ("trapezoid", "cumulative_trapezoid", "simpson")),
    "numpy.polynomial.polynomial.polyval", "numpy.ufunc.outer", "numpy.asarray_chkfinite",
    "numpy.linalg.multi_dot", "numpy.linalg.matrix_power", "scipy.linalg.block_diag",
)  # fmt: skip
