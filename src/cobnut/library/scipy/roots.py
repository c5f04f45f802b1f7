"""SciPy's root finders, differentiated implicitly. A search that fails rejects the point."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import close_over, differs_from_python, reject, stop_gradient
from cobnut.library.arguments import as_tuple
from cobnut.library.scipy import root_searches
from cobnut.library.scipy.outcomes import Attempt, loosened, shaken
from cobnut.library.signatures import Args, Function, Numeric, Vector

_BRACKETING: dict[str, Callable[..., Numeric]] = {
    "brentq": root_searches.brent,
    "brenth": partial(root_searches.brent, hyperbolic=True),
    "bisect": root_searches.bisection,
    "ridder": root_searches.ridders,
}
_TOLERANCE = 1.49012e-8


def differentiable(root: Numeric, residual: Function, over_slope: Function) -> Numeric:
    """Newton steps of length zero. Each makes one more order of derivative exact."""
    for _ in range(2):
        value = residual(root)
        root = root - over_slope(value - stop_gradient(value))
    return root


def _each_root(
    f: Function, example: Numeric, search: Callable[[Function, Function], Numeric], error: float
) -> Numeric:
    """`search` is given the function and its slope, without derivatives."""
    differs_from_python(100 * error)
    closed, (floats, others) = close_over(f, example)
    frozen = stop_gradient(floats)

    def slope_at(x: Numeric) -> Numeric:
        return closed.jvp((x, frozen, others), {0: np.ones_like(x)})

    root = search(lambda x: closed(x, frozen, others), slope_at)
    slope = slope_at(root)
    root = differentiable(
        root, lambda x: closed(x, floats, others), lambda y: np.where(slope != 0, y / slope, 0.0)
    )
    return shaken(root, lambda: loosened(error) * (1 + np.abs(root)))


def _within_bracket(search: Callable[..., Numeric]) -> Callable[..., Numeric]:
    def find(
        f: Function,
        a: float,
        b: float,
        args: Args = (),
        xtol: float = 2e-12,
        rtol: float = 2.0**-50,
        maxiter: int = 100,
    ) -> Numeric:
        low, high = stop_gradient(1.0 * a), stop_gradient(1.0 * b)
        return _each_root(
            lambda x: f(x, *as_tuple(args)),
            0.0,
            lambda function, _: search(function, low, high, xtol, rtol, maxiter),
            max(xtol, rtol),
        )

    return find


_FINDERS = {
    name: substitute(f"scipy.optimize.{name}")(_within_bracket(search))
    for name, search in _BRACKETING.items()
}


def _from_guess(
    f: Function, x0: Numeric, method: str, tol: float, maxiter: int, raises: type[Exception] | None
) -> Numeric:
    """`method` is "newton", "secant", or "differences" for Newton's with slopes as SciPy guesses them."""
    start = stop_gradient(1.0 * np.asarray(x0))

    def search(function: Function, slope: Function) -> Numeric:
        if method == "secant":
            return root_searches.secant(function, start, tol, maxiter, raises)
        slope = slope if method == "newton" else root_searches.guessed_slope(function)
        return root_searches.newton(function, slope, start, tol, maxiter, raises)

    return _each_root(f, start, search, tol)


@substitute("scipy.optimize.newton")
def _newton(
    func: Function,
    x0: Numeric,
    fprime: object = None,
    args: Args = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
) -> Numeric:
    """If a derivative is given, the compiler's own takes its place."""
    method = "secant" if fprime is None else "newton"
    return _from_guess(lambda x: func(x, *args), x0, method, tol, maxiter, RuntimeError)


def _attempted(search: Callable[[], Numeric], like: Numeric) -> tuple[Attempt, Numeric]:
    attempt = Attempt(lambda: np.sum(search()))
    return attempt, search() if attempt.can_run else np.full(np.shape(like), np.nan)[()]


@substitute("scipy.optimize.root_scalar")
def _root_scalar(
    f: Function,
    args: Args = (),
    method: str | None = None,
    bracket: Sequence[float] | None = None,
    *,
    x0: Numeric | None = None,
    xtol: float | None = None,
) -> "_ScalarRoot":
    extra = as_tuple(args)
    if bracket is not None and method in (None, *_FINDERS):
        find = _FINDERS[method or "brentq"]
        return _ScalarRoot(None, find(f, bracket[0], bracket[1], extra, 2e-12 if xtol is None else xtol))
    if x0 is None or method not in (None, "newton", "secant"):
        raise CompileError(
            "`root_scalar` needs `bracket` or `x0`, and a method that suits it.",
            "With `bracket`, use brentq, brenth, bisect or ridder; with `x0`, newton or secant.",
        )
    tol, how = 1.48e-8 if xtol is None else xtol, "secant" if method == "secant" else "differences"
    return _ScalarRoot(*_attempted(lambda: _from_guess(lambda x: f(x, *extra), x0, how, tol, 50, None), x0))


class _ScalarRoot(StandIn):
    def __init__(self, attempt: Attempt | None, root: Numeric) -> None:
        self._attempt, self.root = attempt, root

    @property
    def converged(self) -> bool:
        return self._attempt is None or not self._attempt.has_failed()

    @property
    def flag(self) -> str:
        return "converged" if self.converged else "convergence error"


def _solve_system(func: Function, x0: Numeric, args: Args, xtol: float) -> Vector:
    differs_from_python(100 * xtol)
    start = stop_gradient(np.array(x0, dtype=float).ravel())

    def equations(x: Vector) -> Vector:
        value = np.ravel(np.array(func(x, *as_tuple(args)), dtype=float))
        if len(value) != len(x):
            raise TypeError(f"there are {len(value)} equations for {len(x)} unknowns")
        return value

    closed, (floats, others) = close_over(equations, start)
    frozen = stop_gradient(floats)
    root = root_searches.hybrid(lambda x: closed(x, frozen, others), start, xtol)
    jacobian = np.array([closed.jvp((root, frozen, others), {0: unit}) for unit in np.eye(len(root))]).T
    if not np.isfinite(np.linalg.slogdet(jacobian)[1]):
        reject("a root finder did not converge")
    inverse, scale = np.linalg.inv(jacobian), np.linalg.norm(jacobian, axis=0)
    # The search also stops where it makes no progress. One step of Newton's tells whether that is a root.
    step = inverse @ closed(root, frozen, others)
    size = max(np.linalg.norm(root * scale), 1e-6 * np.linalg.norm(start * scale))
    if not np.linalg.norm(step * scale) <= 100 * max(xtol, _TOLERANCE) * size:
        reject("a root finder did not converge")
    exact = differentiable(root - step, lambda x: closed(x, floats, others), lambda y: inverse @ y)
    return shaken(exact, lambda: loosened(xtol) * size / scale)


@substitute("scipy.optimize.fsolve")
def _fsolve(
    func: Function, x0: Numeric, args: Args = (), fprime: object = None, *, xtol: float = _TOLERANCE
) -> Vector:
    """A Jacobian is not needed."""
    return _solve_system(func, x0, args, xtol)


class _Root(StandIn):
    def __init__(self, attempt: Attempt, x: Numeric) -> None:
        self._attempt, self.x = attempt, x

    @property
    def success(self) -> bool:
        return not self._attempt.has_failed()

    @property
    def status(self) -> int:
        return 1 if self.success else 5

    @property
    def message(self) -> str:
        has_failed = self._attempt.is_tried and not self.success
        return "The iteration is not making good progress." if has_failed else "The solution converged."

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)


@substitute("scipy.optimize.root")
def _root(
    fun: Function,
    x0: Numeric,
    args: Args = (),
    method: str = "hybr",
    jac: object = None,
    tol: float | None = None,
) -> _Root:
    if method != "hybr":
        raise CompileError(
            f"`root` cannot be compiled with the method {method!r}.", "Leave that argument out."
        )
    equations = (lambda *given: fun(*given)[0]) if jac is True else fun
    xtol = _TOLERANCE if tol is None else tol
    return _Root(*_attempted(lambda: _solve_system(equations, x0, args, xtol), np.ravel(x0)))
