"""What a formula's priors need to know of a design's columns."""

from typing import NamedTuple

import numpy as np

from cobnut.data.design_matrices import independent_columns
from cobnut.distributions.regression import has_a_circle

_CLEARLY_APART = 1e-8  # the least eigenvalue of columns' correlations, above which no QR is needed
_ROUNDING = 1e-12  # as a share of a column


def distant_centre(x: np.ndarray) -> float:
    """About the mean, if the values are further from zero than their range, as years are; and otherwise 0."""
    extent = float(np.ptp(x))
    return (
        round(float(x.mean()), 1 - int(np.floor(np.log10(extent)))) if np.abs(x).min() > extent > 0 else 0.0
    )


class Matrix(NamedTuple):
    values: np.ndarray
    labels: list[str]

    def spreads(self, is_centred: bool) -> np.ndarray:
        x = self.values
        apart = x - x.mean(axis=0) if is_centred else x
        sds = np.sqrt(np.einsum("ij,ij->j", apart, apart) / len(x))
        return np.asarray(np.where((x != x[0]).any(axis=0), sds, np.abs(x[0]) + (x[0] == 0)))

    def origin(self) -> list[str]:
        """A number for each column, if any beside an intercept is distant.

        Correlated intercepts at its zero would need a huge sd and a correlation of -1, which priors rule out.
        """
        centres = [distant_centre(x) for x in self.values.T] if self.labels[0] == "Intercept" else []
        return [f"{centre:.15g}" for centre in centres] if any(centres) else []

    def mixing_for(self, other: "Matrix") -> np.ndarray | None:
        """What turns these columns into the other's, if each is its namesake plus some of the rest."""
        if self.labels != other.labels or not np.isfinite(self.values).all():
            return None
        sizes, wanted = (np.linalg.norm(each.values, axis=0) for each in (self, other))
        if not sizes.all():
            return None
        shares = np.linalg.lstsq(self.values / sizes, (other.values - self.values) / wanted)[0]
        shares[np.abs(shares) < _ROUNDING] = 0.0
        misses = np.linalg.norm(
            (self.values / sizes) @ shares - (other.values - self.values) / wanted, axis=0
        )
        if misses.max() > 100 * _ROUNDING or has_a_circle(shares != 0):
            return None
        return np.asarray(np.eye(len(shares)) + shares * wanted / sizes[:, None])

    def aliased(self) -> list[str]:
        """The columns that earlier ones determine. With too few rows to tell, the priors decide."""
        x = self.values
        if len(x) <= len(self.labels):
            return []
        centred = x - (self.labels[0] == "Intercept") * np.append(0.0, x[:, 1:].mean(axis=0))
        products = centred.T @ centred
        sizes = np.sqrt(np.diag(products))
        if sizes.all() and np.linalg.eigvalsh(products / sizes / sizes[:, None])[0] > _CLEARLY_APART:
            return []
        kept = independent_columns(x, np.asarray(np.linalg.qr(centred, mode="r")))
        return [label for k, label in enumerate(self.labels) if k not in kept]

    def without(self, labels: list[str]) -> "Matrix":
        kept = [k for k, label in enumerate(self.labels) if label not in labels]
        return Matrix(self.values[:, kept], [self.labels[k] for k in kept])
