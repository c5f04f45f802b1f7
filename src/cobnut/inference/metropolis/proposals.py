"""`cn.proposals`: how Metropolis-Hastings proposes a new value for a component."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.inference.metropolis.kernel import CALLBACK, INTEGER_WALK, LOG_WALK, PREDRAWN, WALK
from cobnut.support.arguments import positive, whole

__all__ = ["Proposal", "block", "custom", "independent", "integer", "lognormal", "normal"]


@dataclass(eq=False, repr=False)
class Proposal:
    """A move for `size` components. The functions of this module make them."""

    kind: int
    text: str
    size: int = 1
    # A walk's step is scale * shape @ z, where z is standard normal and shape has determinant 1.
    scale: float = 1.0
    shape: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    discrete: bool = False
    draw: Callable[..., ArrayLike] | None = None
    log_density: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return self.text


# One for all components, a list in their order, or a dict by name. None leaves the choice to the sampler.
Proposals = (
    Proposal | Sequence[Proposal | None] | Mapping[Any, Proposal | Sequence[Proposal | None] | None] | None
)


def normal(sd: float) -> Proposal:
    """A normal step from the current value."""
    return Proposal(WALK, f"normal({sd})", scale=positive("sd", sd))


def lognormal(sd: float) -> Proposal:
    """A normal step in the log of a positive value."""
    return Proposal(LOG_WALK, f"lognormal({sd})", scale=positive("sd", sd))


def integer(width: int = 1) -> Proposal:
    """A step of 1 to `width` up or down, each as likely as any other."""
    return Proposal(INTEGER_WALK, f"integer({width})", scale=whole("width", width, 1, 2**52), discrete=True)


def block(cov: ArrayLike) -> Proposal:
    """One multivariate normal step, with covariance `cov`, for several components together."""
    matrix = np.asarray(cov, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"cov must be a square matrix, not of shape {matrix.shape}")
    if not np.isfinite(matrix).all() or np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
        raise ValueError("cov must be finite and symmetric")
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("cov must be positive definite") from None
    scale = float(np.exp(np.log(factor.diagonal()).mean()))
    return Proposal(WALK, f"block({matrix.tolist()})", size=len(matrix), scale=scale, shape=factor / scale)


def independent(distribution: Any) -> Proposal:
    """A draw that ignores the current value, from a `cn.dist` or a frozen `scipy.stats` distribution."""
    if hasattr(distribution, "rvs") and hasattr(distribution, "dist"):
        discrete = hasattr(distribution.dist, "logpmf")
        log_density = distribution.logpmf if discrete else distribution.logpdf
        arguments = [*map(str, distribution.args), *(f"{k}={v}" for k, v in distribution.kwds.items())]
        text = f"{distribution.dist.name}({', '.join(arguments)})"

        def draw(rng: np.random.Generator, size: int | None = None) -> Any:
            return distribution.rvs(size=size, random_state=rng)

    elif not isinstance(distribution, type) and hasattr(distribution, "draw"):
        draw, log_density = distribution.draw, distribution.logpdf
        discrete, text = distribution.discrete, repr(distribution)
    else:
        raise TypeError(
            f"independent takes a distribution such as cn.dist.gamma(shape=2), not {distribution!r}"
        )
    if np.ndim(draw(np.random.default_rng(0))) != 0:
        raise ValueError(f"independent proposes one number at a time, but {text} draws arrays")
    return Proposal(PREDRAWN, f"independent({text})", discrete=discrete, draw=draw, log_density=log_density)


def custom(
    draw: Callable[[Any, np.random.Generator], ArrayLike],
    log_density: Callable[[Any, Any], float] | None,
    *,
    size: int = 1,
) -> Proposal:
    """Your own move, which runs as plain Python.

    Args:
        draw: `draw(current, rng)` gives the proposed value. Take all randomness from `rng`, a NumPy
            `Generator`, so that the seed decides the run.
        log_density: `log_density(proposed, current)` is the log density of that proposal. Pass None
            if it is symmetric in the two.
        size: Above 1, the move is for a block of components, and the values are vectors.
    """
    for name, function, form in (
        ("draw", draw, "current, rng"),
        ("log_density", log_density, "proposed, current"),
    ):
        if function is None and name == "log_density":
            continue
        try:
            inspect.signature(function).bind(None, None)  # type: ignore[arg-type]
        except ValueError:
            pass  # built-in functions may not publish a signature
        except TypeError:
            raise TypeError(f"{name} must be a function {name}({form})") from None
    text = f"custom({getattr(draw, '__name__', type(draw).__name__)})"
    return Proposal(
        CALLBACK, text, size=whole("size", size, 1), discrete=True, draw=draw, log_density=log_density
    )
