"""The summary table of a fit, an estimate, a set of draws or a data frame."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cobnut.data.table_kinds import Data
from cobnut.results.chain_draws import ChainDraws
from cobnut.results.diagnostics import modes
from cobnut.results.draws import Draws, interval_ends, percent_label
from cobnut.results.estimate import Estimate, redrawn_note
from cobnut.results.fit import Fit
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.circles import mean_direction, unrolled_columns
from cobnut.support.text import BARS, Names, as_list, listing, unknown_name
from cobnut.target.target import Target
from cobnut.target.transforms import Correlation
from cobnut.target.variables import Variables

Result = Fit | Estimate | Draws

_BLOCK_VALUES = 1 << 22
_N_BARS = 12
_DIAGNOSTIC_FORMATS = {"rhat": ".3f", "ess_bulk": ".0f", "ess_tail": ".0f"}
METHOD_TITLES = {
    "nuts": "NUTS",
    "metropolis": "Metropolis-Hastings",
    "tempering": "Parallel tempering",
    "quap": "Quadratic approximation",
    "map": "Maximum a posteriori estimate",
    "mle": "Maximum likelihood estimate",
    "lm": "Least squares",
}


def precis(
    result: Result | Data | Sequence[float],
    prob: float = 0.89,
    depth: int | None = 1,
    *,
    pars: Names = None,
    quantiles: Sequence[float] | None = None,
    hpdi: bool = False,
    digits: int | None = None,
) -> Table:
    """The mean, standard deviation and interval of each parameter; for a sampler also R-hat and ESS.

    Args:
        result: A fit, an estimate or draws; or data, whose numeric columns are summarised.
            What was computed from `fit[name]` is pooled over the chains.
        prob: The probability inside the interval.
        depth: 1 shows scalars (or vectors, if there is no scalar), 2 adds vectors, 3 matrices, None all.
            A formula's named coefficients count as scalars.
        pars: Parameters or single elements, such as "a[north]", whatever their depth.
            Of a correlation matrix, only the elements above the diagonal are shown unless others are named.
        quantiles: These, such as (0.05, 0.5, 0.95), in place of the interval.
        hpdi: The narrowest interval in place of the central one.
        digits: Decimals to print. By default each row shows three digits of its sd.
    """
    if quantiles is not None and hpdi:
        raise ValueError("Ask for quantiles or for hpdi, not both.")
    if digits is not None and (not isinstance(digits, int) or digits < 0):
        raise ValueError(f"digits must be a whole number, 0 or more, not {digits!r}.")
    ends = interval_ends(prob)
    probabilities = ends if quantiles is None else _checked_quantiles(quantiles)
    headings = ["mean", "sd", *([f"|{prob:g}", f"{prob:g}|"] if hpdi else map(percent_label, probabilities))]
    narrowest = prob if hpdi else None
    extra: dict[str, np.ndarray | list[str]] = {}

    if isinstance(result, Result):
        pars = None if pars is None else listed(pars)
        chosen, hidden = choose(result.variables, pars, depth, result.target)
        chosen = without_repeats(result, chosen, pars or [])
        labels = [result.names[index] for index in chosen]
        notes = hidden + _notes(result)
        figures = marginals(result, chosen, probabilities, narrowest)
        if isinstance(result, Fit):
            extra = {name: getattr(result.convergence, name)[chosen] for name in _DIAGNOSTIC_FORMATS}
    else:
        columns, notes = _numeric_columns(result, pars)
        labels = list(columns)
        figures = np.hstack([summarise(x[:, None], [0], probabilities, narrowest) for x in columns.values()])
        extra = {"histogram": [_sparkline(column) for column in columns.values()]}

    row_formats = formats_for_spread(figures[0], figures[1]) if digits is None else f".{digits}f"
    return Table(
        labels,
        dict(zip(headings, figures, strict=True)) | extra,
        notes=notes,
        formats={**dict.fromkeys(headings, row_formats), **_DIAGNOSTIC_FORMATS},
    )


def _checked_quantiles(quantiles: Sequence[float]) -> list[float]:
    values = np.ravel(quantiles)
    if values.dtype.kind not in "fiu" or not values.size or not np.all((values >= 0) & (values <= 1)):
        raise ValueError(f"quantiles must lie from 0 to 1, such as (0.05, 0.5, 0.95), not {quantiles!r}.")
    return list(dict.fromkeys(values.tolist()))


def listed(pars: str | Iterable[str]) -> list[str]:
    names = as_list(pars)
    if not names:
        raise ValueError("pars names no parameter.")
    return names


def choose(
    variables: Variables, pars: Names, depth: int | None = None, target: Target | None = None
) -> tuple[np.ndarray, list[str]]:
    """The positions of the parameters to show, and a note about any that `depth` hides."""
    positions = np.arange(variables.size)
    if pars is not None:
        return np.concatenate([variables.select(positions, name).ravel() for name in listed(pars)]), []
    if depth is None:
        return positions, []
    if isinstance(depth, bool) or not isinstance(depth, int | np.integer) or depth < 1:
        raise ValueError(f"depth must be 1 (scalars), 2 (also vectors) or 3 (also matrices), not {depth!r}.")
    ranks = {v.name: len(v.shape) - (target.term_axes.get(v.name, 0) if target else 0) for v in variables}
    # A table of nothing helps nobody, so the shallowest parameters are always shown.
    max_axes = max(depth - 1, min(ranks.values()))
    hidden = [variable for variable in variables if ranks[variable.name] > max_axes]
    if not hidden:
        return positions, []
    shown = [positions[variables.slices[v.name]] for v in variables if ranks[v.name] <= max_axes]
    count, needed = sum(v.size for v in hidden), 1 + max(ranks.values())
    note = (
        f"Not shown: {count:,} values of {listing(v.name for v in hidden)}. Use depth={needed} to see them."
    )
    return np.concatenate(shown), [note]


def without_repeats(result: Result, chosen: np.ndarray, asked: list[str]) -> np.ndarray:
    """Of a correlation matrix, only what is above the diagonal, and any element that was asked for."""
    is_shown, variables = np.ones(result.variables.size, bool), result.variables
    for variable, transform, _ in result.target.layout.blocks if result.target else ():
        if isinstance(transform, Correlation) and variable.name in variables and variable.shape[-1] > 1:
            is_shown[variables.slices[variable.name]] = np.triu(np.ones(variable.shape), 1).ravel()
    for name in asked:
        if name not in variables:
            is_shown[variables.select(np.arange(variables.size), name)] = True
    return np.asarray(chosen[is_shown[chosen]])


def marginals(
    result: Result, chosen: np.ndarray, probabilities: Sequence[float], narrowest: float | None = None
) -> np.ndarray:
    """As `summarise`. An estimate's figures are exact, and need no draws."""
    if isinstance(result, Estimate):
        return np.vstack([result.par, result.sd, result.quantiles(probabilities)])[:, chosen]
    if not (circles := circles_of(result)):
        return summarise(
            result.draws if isinstance(result, Fit) else result.flat, chosen, probabilities, narrowest
        )
    figures = summarise(
        unrolled_columns(result.flat, result.names, circles), chosen, probabilities, narrowest
    )
    for place, column in enumerate(chosen):
        if ends := circles.get(result.names[column]):
            figures[0, place] = mean_direction(result.flat[:, column], *ends)
    return figures


def circles_of(result: Result) -> dict[str, tuple[float, float]]:
    """The range of each parameter that goes round."""
    if isinstance(result, Fit):
        return result.periodic
    return result.target.circles if result.target else {}


def summarise(
    draws: np.ndarray,
    chosen: Sequence[int] | np.ndarray,
    probabilities: Sequence[float],
    narrowest: float | None = None,
) -> np.ndarray:
    """Rows of means, sds and quantiles (or the narrowest interval) for chosen positions on the last axis."""
    n_draws = draws.size // draws.shape[-1]
    step = max(1, _BLOCK_VALUES // n_draws)
    blocks = []
    for start in range(0, len(chosen), step):
        block = np.ascontiguousarray(draws[..., chosen[start : start + step]].reshape(n_draws, -1).T, float)
        block.sort(axis=1)
        with np.errstate(invalid="ignore"):
            mean = block.mean(axis=1)
            sd = block.std(axis=1, ddof=1) if n_draws > 1 else np.full(len(block), np.nan)
            ends = (
                _narrowest_interval(block, narrowest)
                if narrowest
                else _sorted_quantiles(block, probabilities)
            )
        # Rounding in the mean would give a constant, such as a correlation's diagonal, a tiny spread.
        blocks.append(np.vstack([mean, np.where(block[:, 0] == block[:, -1], sd * 0, sd), ends]))
    return np.hstack(blocks)


def _notes(result: Result) -> list[str]:
    notes = list(result.target.notes) if result.target else []
    if fixed := result.fixed:
        whole = {x: v.name for v in result.variables if fixed.keys() >= set(v.labels) for x in v.labels}
        notes.append(f"Held fixed: {listing(dict.fromkeys(whole.get(name, name) for name in fixed))}.")
    if circles := circles_of(result):
        notes.append(
            f"Periodic: {listing(circles)}. Means are circular, and intervals may pass an end of the range."
        )
    if isinstance(result, Fit):
        notes += [finding.summary for finding in modes.described(result)]
    if isinstance(result, Estimate):
        if result.method in ("mle", "lm"):
            notes.append("Here mean is the estimate and sd is its standard error.")
        notes += result.notes + result.problems
    if isinstance(result, Draws) and result.redrawn:
        notes.append(redrawn_note(result.redrawn))
    return notes


def _numeric_columns(data: object, pars: Names) -> tuple[dict[str, np.ndarray], list[str]]:
    """The numeric columns of a frame, dict or array without their gaps, and notes on what was left out."""
    from cobnut.data.dataset import Dataset

    if isinstance(data, np.ndarray | list | tuple) and not getattr(
        getattr(data, "dtype", None), "names", None
    ):
        data = {"x": data}
    elif not isinstance(data, Mapping | Dataset | np.ndarray) and not hasattr(data, "columns"):
        raise TypeError(
            f"precis summarises a fit, an estimate, draws or a data frame, not {type(data).__name__}."
        )
    if isinstance(data, Mapping):
        data = {name: x.pooled() if isinstance(x, ChainDraws) else x for name, x in data.items()}
    source = Dataset(data)
    columns, notes, skipped = {}, [], []
    for name in source.names if pars is None else listed(pars):
        if name not in source:
            raise KeyError(unknown_name("column", name, source.names))
        try:
            values = source.values(name)
        except ValueError:  # ragged, or complex
            values = None
        if values is None or values.dtype.kind == "U":
            skipped.append(name)
            continue
        values = np.atleast_1d(values).astype(float)
        for index in np.ndindex(values.shape[1:]):
            label = f"{name}[{','.join(map(str, index))}]" if index else name
            column = values[:, *index]
            present = column[~np.isnan(column)]
            if len(present) < len(column):
                notes.append(
                    f"{label} has {len(column) - len(present):,} missing of {len(column):,}, left out."
                )
            columns[label] = present if len(present) else np.array([np.nan])
    if not columns:
        raise ValueError("There is no numeric column to summarise.")
    return columns, notes + ([f"Not numeric, so not shown: {listing(skipped)}."] if skipped else [])


def _sparkline(values: np.ndarray) -> str:
    finite = values[np.isfinite(values)]
    if not finite.size:
        return ""
    span = np.ptp(finite) or 1.0
    bins = np.minimum((finite - finite.min()) / span * _N_BARS, _N_BARS - 1).astype(int)
    counts = np.bincount(bins, minlength=_N_BARS)
    return "".join(BARS[level] for level in np.ceil(counts / counts.max() * (len(BARS) - 1)).astype(int))


def headline(result: Result) -> str:
    """One line that says what kind of result this is."""
    if isinstance(result, Draws):
        return f"{len(result.flat):,} draws"
    title = METHOD_TITLES.get(result.method, result.method)
    if isinstance(result, Fit):
        chains = f"{result.n_chains} chain{'s' * (result.n_chains > 1)}"
        line = f"{title}: {chains} of {result.n_samples:,} draws, seed {result.seed}"
        if result.log_evidence is None:
            return line
        return f"{line}; log evidence {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}"
    pareto = f", Pareto k {result.pareto_k:.2f}" if result.pareto_k is not None else ""
    if result.method == "mle" and (result.integrated or result.model is not None):
        title = "Restricted maximum likelihood estimate" if result.reml else title
        return f"{title}: log likelihood {result.log_likelihood:.3f}, AIC {result.aic:.1f}"
    return f"{title}: negative log density {result.value:.3f}{pareto}"


def _sorted_quantiles(ascending: np.ndarray, probabilities: Sequence[float]) -> np.ndarray:
    """R's default quantiles of each sorted row. np.quantile would cost 15 ms of imports on a first run."""
    positions = np.asarray(probabilities) * (ascending.shape[1] - 1)
    below, above = ascending[:, np.floor(positions).astype(int)], ascending[:, np.ceil(positions).astype(int)]
    with np.errstate(invalid="ignore"):
        between = np.where(above == below, below, below + (positions % 1) * (above - below))
    return np.where(np.isnan(ascending[:, -1:]), np.nan, between).T


def _narrowest_interval(ascending: np.ndarray, prob: float) -> np.ndarray:
    """The ends of the shortest interval that holds `prob` of each sorted row."""
    n = ascending.shape[1]
    span = int(prob * n)
    first = np.argmin(ascending[:, span:] - ascending[:, : n - span], axis=1)
    rows = np.arange(len(ascending))
    return np.stack([ascending[rows, first], ascending[rows, first + span]])
