"""Smooth one-to-one maps from free coordinates onto each kind of constrained set.

`constrain` is in the compiled subset. It acts on the last axes, so in plain NumPy the same code
maps a whole array of draws at once.
"""

import math

import numpy as np

from cobnut.compiler.runtime.intrinsics import stop_gradient

Shape = tuple[int, ...]
Real = float | np.ndarray
Mapped = tuple[np.ndarray, float]  # a constrained value, and the log of the Jacobian's determinant
REAL, POSITIVE, UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)

# How far a value typed with a few decimals may miss an equality such as "sums to one".
_SLACK = 1e-6
# To measure from a bound further from zero than this would cost a value near zero too many digits.
_FAR, _FURTHEST = 1e5, 1e150


class Transform:
    """No constraint. Subclasses override what differs."""

    description = "real"
    elementwise = True
    integer = False
    event_ndim = 0
    lower: Real = -math.inf
    upper: Real = math.inf
    period: Real = 0.0  # of an element that goes round

    @property
    def interval(self) -> tuple[float, float] | None:
        """The range of each element, if they share one and nothing else constrains them."""
        if not self.elementwise or self.integer or np.ndim(self.lower) or np.ndim(self.upper):
            return None
        return float(self.lower), float(self.upper)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for equal constraints."""
        return self.interval or (type(self), np.ravel(self.lower).tolist(), np.ravel(self.upper).tolist())

    @property
    def natural(self) -> "Transform":
        """What is left of it where bounds need no transform, as for an optimiser."""
        return Transform() if self.elementwise else self

    def free_shape(self, shape: Shape) -> Shape:
        return shape

    def of_elements(self, chosen: np.ndarray) -> "Transform":
        """The constraint on some elements, as a vector. One that ties them together is asked for none."""
        if type(self) is Transform or not chosen.any():
            return Transform()
        ends = (np.ravel(end)[chosen] if np.ndim(end) else end for end in (self.lower, self.upper))
        return type(self)(*ends)

    def constrain(self, x: np.ndarray) -> Mapped:
        return x, 0.0

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return value

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all((value >= self.lower) & (value <= self.upper)))


def above(x: np.ndarray, lower: Real) -> tuple[np.ndarray, np.ndarray]:
    # Leaving out an added zero lets the compiler fold a later log of the value.
    is_zero = isinstance(lower, int) and lower == 0
    return (np.exp(x) if is_zero else lower + np.exp(x)), x


def below(x: np.ndarray, upper: Real) -> tuple[np.ndarray, np.ndarray]:
    return upper - np.exp(x), x


def between(x: np.ndarray, lower: Real, upper: Real) -> tuple[np.ndarray, np.ndarray]:
    softplus = np.logaddexp(0.0, -x)
    width = upper - lower
    return np.minimum(lower + width * np.exp(-softplus), upper), np.log(width) - x - 2.0 * softplus


def far_below(x: np.ndarray, lower: Real, upper: Real) -> tuple[np.ndarray, np.ndarray]:
    """`between`, measured from the upper bound."""
    value, log_slope = between(-x, -upper, -lower)
    return -value, log_slope


def around_zero(x: np.ndarray, down: Real, up: Real) -> tuple[np.ndarray, np.ndarray]:
    """A logistic curve from -1 / `down` to 1 / `up`, shifted and stretched to be x itself near zero."""
    logit = x * (down + up)
    softplus = np.logaddexp(0.0, -logit)
    mixed = (up * np.exp(-softplus) + down * np.exp(-softplus - logit)) / (down + up)
    return np.tanh(logit / 2) / mixed / (down + up), -logit - 2.0 * (softplus + np.log(mixed))


class Box(Transform):
    """Bounds on each element. An infinite bound is no bound.

    A box whose bounds are all far from zero is measured from zero, unless it `moves` with other parameters.
    """

    def __init__(self, lower: Real = -math.inf, upper: Real = math.inf, moves: bool = False) -> None:
        self.lower, self.upper = lower, upper
        self.has_lower, self.has_upper = np.isfinite(lower), np.isfinite(upper)
        self.is_wide = (self.has_lower | self.has_upper) & (lower < -_FAR) & (upper > _FAR) & (not moves)

    @property
    def _nearness(self) -> tuple[Real, Real]:
        """For the wide elements: one over each bound's distance from zero."""
        down, up = (np.where(self.is_wide, np.abs(end), 1.0) for end in (self.lower, self.upper))
        return np.maximum(1 / down, 1 / _FURTHEST)[()], np.maximum(1 / up, 1 / _FURTHEST)[()]

    @property
    def description(self) -> str:  # type: ignore[override]
        if np.ndim(self.lower) or np.ndim(self.upper):
            return "within its bounds"
        if self.has_lower and self.has_upper:
            return f"between {self.lower:g} and {self.upper:g}"
        if self.has_lower:
            return "positive" if self.lower == 0 else f"above {self.lower:g}"
        return f"below {self.upper:g}" if self.has_upper else "real"

    def constrain(self, x: np.ndarray) -> Mapped:
        lower = np.where(self.has_lower, self.lower, 0.0)[()]
        upper = np.where(self.has_upper, self.upper, lower + np.maximum(1.0, abs(lower)))[()]
        both = self.has_lower & self.has_upper & ~self.is_wide
        one, is_low = ~both & ~self.is_wide, both & (lower < -_FAR) & (abs(upper) <= _FAR)
        ends = np.where(both, lower, 0.0)[()], np.where(both, upper, 1.0)[()]
        value = x
        log_slope: Real = 0.0
        for applies, transform, bounds in (
            (self.has_lower & one, above, (lower if np.any(lower) else 0,)),
            (self.has_upper & one, below, (upper,)),
            (both & ~is_low, between, ends),
            (is_low, far_below, ends),
            (self.is_wide, around_zero, self._nearness),
        ):
            if np.all(applies):
                value, log_slope = transform(x, *bounds)
            elif np.any(applies):
                mapped, slope = transform(x, *bounds)
                value, log_slope = np.where(applies, mapped, value), np.where(applies, slope, log_slope)
        return value, np.sum(log_slope)

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            from_lower, from_upper = np.log(value - self.lower), np.log(self.upper - value)
            down, up = self._nearness
            x: np.ndarray = np.select(
                [self.is_wide, self.has_lower & self.has_upper, self.has_lower, self.has_upper],
                [
                    (np.log1p(down * value) - np.log1p(-up * value)) / (down + up),
                    from_lower - from_upper,
                    from_lower,
                    from_upper,
                ],
                value,
            )
        return x


class Periodic(Transform):
    """The ends of the range are one point, in the elements that `wrap`. The others only have bounds.

    A coordinate may go round any number of times, so the density repeats along it for ever.
    """

    def __init__(self, lower: Real, upper: Real, wrap: Real = True, boxed: bool = True) -> None:
        self.lower, self.upper, self.wrap = lower, upper, wrap
        self.period = np.where(wrap, np.subtract(upper, lower), 0.0)[()]
        self.description = "periodic"
        ends = np.where(wrap, -math.inf, lower)[()], np.where(wrap, math.inf, upper)[()]
        self.others = Box(*ends) if boxed and not np.all(wrap) else Transform()

    @property
    def key(self) -> tuple[object, ...]:
        return Periodic, *(np.ravel(part).tolist() for part in (self.lower, self.upper, self.period))

    def of_elements(self, chosen: np.ndarray) -> Transform:
        parts = self.lower, self.upper, self.wrap
        lower, upper, wrap = (np.ravel(part)[chosen] if np.ndim(part) else part for part in parts)
        return Periodic(lower, upper, wrap)

    @property
    def natural(self) -> "Periodic":
        return Periodic(self.lower, self.upper, self.wrap, boxed=False)

    def constrain(self, x: np.ndarray) -> Mapped:
        lower, upper = np.where(self.wrap, self.lower, 0.0)[()], np.where(self.wrap, self.upper, 1.0)[()]
        turned = x - (upper - lower) * np.floor((x - lower) / (upper - lower))
        # Just inside both ends, which the function's own `0 < phi < 2 * pi` may leave out.
        sliver = 4 * np.spacing(np.maximum(abs(lower), abs(upper)))
        inside = np.minimum(np.maximum(turned, lower + sliver), upper - sliver)
        turned = turned + stop_gradient(inside - turned)
        if np.all(self.wrap):
            return turned, 0.0
        value, log_jacobian = self.others.constrain(x)
        return np.where(self.wrap, turned, value), log_jacobian

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return self.others.unconstrain(value)

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all(np.logical_or(self.wrap, (value >= self.lower) & (value <= self.upper))))


class Integer(Transform):
    """Whole numbers, which no smooth map reaches: they are their own coordinates."""

    integer = True

    def __init__(self, lower: Real = -math.inf, upper: Real = math.inf) -> None:
        self.lower, self.upper = lower, upper
        self.description = (
            "integer" if Box(lower, upper).interval == REAL else f"integer, from {np.min(lower):g}"
        )
        if np.any(np.isfinite(upper)):
            self.description += f" to {np.max(upper):g}"

    def contains(self, value: np.ndarray) -> bool:
        return super().contains(value) and bool(np.all(value == np.round(value)))


class Ordered(Transform):
    """Increasing along the last axis, and inside the bounds of `box`."""

    elementwise = False
    event_ndim = 1

    def __init__(self, box: Box | None = None) -> None:
        self.box = box or Box()
        self.description = "increasing" + (
            "" if self.box.interval == REAL else f" and {self.box.description}"
        )
        # The map below an upper bound alone runs downwards.
        self.sign = -1.0 if np.all(self.box.has_upper & ~self.box.has_lower & ~self.box.is_wide) else 1.0

    @property
    def key(self) -> tuple[object, ...]:
        return Ordered, self.box.key

    def constrain(self, x: np.ndarray) -> Mapped:
        steps = np.concatenate([x[..., :1], np.exp(x[..., 1:])], axis=-1)
        value, log_jacobian = self.box.constrain(self.sign * np.cumsum(steps, axis=-1))
        return value, log_jacobian + np.sum(x[..., 1:])

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        rising = self.sign * self.box.unconstrain(value)
        return np.concatenate([rising[..., :1], np.log(np.diff(rising))], axis=-1)

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all(np.diff(value) > 0)) and self.box.contains(value)


class SumToZero(Transform):
    """A reflection onto the plane of zero sums. It keeps lengths, so no element is special."""

    description = "summing to zero"
    elementwise = False
    event_ndim = 1

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)

    def constrain(self, x: np.ndarray) -> Mapped:
        n = x.shape[-1] + 1
        total = np.sum(x, axis=-1, keepdims=True)
        value = np.concatenate([x - total / (n + math.sqrt(n)), -total / math.sqrt(n)], axis=-1)
        return value, -0.5 * math.log(n) * total.size

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return np.asarray(value[..., :-1] - value[..., -1:] / (1 + math.sqrt(value.shape[-1])))

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all(abs(value.sum(axis=-1)) <= _SLACK * (1 + abs(value).sum(axis=-1))))


class Simplex(SumToZero):
    """The softmax of a vector that sums to zero."""

    description = "positive and summing to one"

    def constrain(self, x: np.ndarray) -> Mapped:
        logits, log_jacobian = super().constrain(x)
        shifted = logits - np.max(logits, axis=-1, keepdims=True)
        log_value = shifted - np.log(np.sum(np.exp(shifted), axis=-1, keepdims=True))
        return np.exp(log_value), np.sum(log_value) - log_jacobian

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        logits = np.log(value)
        return super().unconstrain(logits - logits.mean(axis=-1, keepdims=True))

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all(value > 0) and np.all(abs(value.sum(axis=-1) - 1) <= _SLACK))


def _lower_triangle(x: np.ndarray, order: int, offset: int) -> np.ndarray:
    """A matrix with `x` in its lower triangle, row by row, and zeros elsewhere."""
    filled = np.tri(order, k=offset, dtype=bool)
    positions = np.where(filled, np.cumsum(filled).reshape(order, order) - 1, 0)
    return np.where(filled, x[..., positions], 0.0)


def _order(n_elements: int) -> int:
    """The order of the triangle that holds this many elements."""
    return math.isqrt(2 * n_elements)


def _is_positive_definite(value: np.ndarray) -> bool:
    return bool(np.allclose(value, value.mT, rtol=_SLACK, atol=0) and np.all(np.linalg.eigvalsh(value) > 0))


class CorrelationCholesky(Transform):
    """Lower-triangular rows of length one, from partial correlations that are tanh of the coordinates."""

    description = "the Cholesky factor of a correlation matrix"
    elementwise = False
    event_ndim = 2

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] * (shape[-1] - 1) // 2)

    def factor(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The factor, the log of the length each row has left at each column, and the log Jacobian."""
        order = _order(x.shape[-1]) + 1
        log_sech = math.log(2) - np.logaddexp(x, -x)
        shrinkage = _lower_triangle(log_sech, order, -1)
        log_left = np.cumsum(shrinkage, axis=-1) - shrinkage
        factor = (_lower_triangle(np.tanh(x), order, -1) + np.eye(order)) * np.exp(log_left)
        return factor, log_left, 2.0 * np.sum(log_sech) + np.sum(log_left * np.tri(order, k=-1))

    def constrain(self, x: np.ndarray) -> Mapped:
        factor, _, log_jacobian = self.factor(x)
        return factor, log_jacobian

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        left = np.sqrt(np.cumsum(value[..., ::-1] ** 2, axis=-1)[..., ::-1])
        rows, columns = np.tril_indices(value.shape[-1], -1)
        return np.asarray(np.arctanh(value[..., rows, columns] / left[..., rows, columns]))

    def contains(self, value: np.ndarray) -> bool:
        is_triangle = np.all(np.triu(value, 1) == 0) and np.all(np.diagonal(value, 0, -2, -1) > 0)
        return bool(is_triangle and np.all(abs((value**2).sum(axis=-1) - 1) <= _SLACK))


def _times_transpose(factor: np.ndarray) -> np.ndarray:
    product: np.ndarray = factor @ np.swapaxes(factor, -1, -2)
    return product


class Correlation(CorrelationCholesky):
    description = "a correlation matrix"

    def constrain(self, x: np.ndarray) -> Mapped:
        factor, log_left, log_jacobian = self.factor(x)
        order = factor.shape[-1]
        powers = np.diag(np.arange(order - 1.0, -1.0, -1.0))
        value = np.where(np.eye(order, dtype=bool), 1.0, _times_transpose(factor))
        return value, log_jacobian + np.sum(powers * log_left)

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return super().unconstrain(np.linalg.cholesky(value))

    def contains(self, value: np.ndarray) -> bool:
        return bool(np.all(abs(np.diagonal(value, 0, -2, -1) - 1) <= _SLACK)) and _is_positive_definite(value)


class Covariance(Transform):
    """The square of a triangular factor whose diagonal is exp of its coordinates."""

    description = "a symmetric positive definite matrix"
    elementwise = False
    event_ndim = 2

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2)

    def constrain(self, x: np.ndarray) -> Mapped:
        order = _order(x.shape[-1])
        rows, columns = np.tril_indices(order)
        on_diagonal = rows == columns
        factor = _lower_triangle(np.where(on_diagonal, np.exp(x), x), order, 0)
        log_jacobian = np.sum(on_diagonal * (math.log(2) + (order + 1 - rows) * x))
        return _times_transpose(factor), log_jacobian

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        rows, columns = np.tril_indices(value.shape[-1])
        x = np.linalg.cholesky(value)[..., rows, columns]
        x[..., rows == columns] = np.log(x[..., rows == columns])
        return x

    def contains(self, value: np.ndarray) -> bool:
        return _is_positive_definite(value)
