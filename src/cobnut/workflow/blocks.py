"""Going through a draws × rows matrix a block at a time, so that it is never held whole."""

import io
import tempfile
from collections.abc import Callable, Collection, Iterator
from itertools import chain

import numpy as np

from cobnut.data.columns import is_like
from cobnut.results.draws import Draws, Seed, check_count, evenly_spaced
from cobnut.results.estimate import N_DEFAULT_DRAWS, Estimate
from cobnut.results.fit import Fit
from cobnut.results.shared_methods import Summarised
from cobnut.support.machine import free_disk
from cobnut.support.text import listing, unknown_name
from cobnut.target.model_protocol import GenerativeModel, PredictorColumn, is_model

BLOCK_VALUES = 1 << 21
HELD_VALUES = 1 << 24

# Maps some draws, (n, dim), to their rows of the matrix, (n, width).
Evaluate = Callable[[np.ndarray], np.ndarray]


def draws_of(result: object, n: int | None = None, seed: Seed = None) -> Draws:
    """At most `n` of a fit's or a prior's draws; or `n` from an estimate's normal approximation."""
    draws = _drawn(result, n, seed)
    # A loaded fit may also have imputed outcomes that its model no longer needs.
    variables, flat = draws.variables.leading(draws.model.variables if draws.model else (), draws.flat)
    return draws if variables is draws.variables else Draws(flat, variables, draws.target)


def _drawn(result: object, n: int | None, seed: Seed) -> Draws:
    if isinstance(result, Fit):
        return result.sample(n)
    if isinstance(result, Estimate):
        if seed is not None or (n is not None and check_count("n", n) > N_DEFAULT_DRAWS):
            return result.sample(n or N_DEFAULT_DRAWS, result.seed if seed is None else seed)
        result = result.default_draws
    if not isinstance(result, Draws):
        hint = " For the prior, pass cn.prior(model)." if is_model(result) else ""
        raise TypeError(f"Expected a fit, an estimate or draws, not {type(result).__name__}.{hint}")
    return Draws(result.flat[evenly_spaced(len(result.flat), n)], result.variables, result.target)


def model_of(result: Summarised, caller: str) -> GenerativeModel:
    if (model := result.model) is None:
        raise ValueError(
            f"{caller} needs a result from a cn.Model: a plain function does not say which of its terms are "
            "observations. If the result was loaded without its model, cn.load warned why, as for functions=."
        )
    if absent := result.absent_parameters:
        raise ValueError(f"{caller} needs every parameter, but keep= left out {listing(absent)}.")
    return model


def spelt_as(kind: str, name: str, choices: Collection[str]) -> str:
    """The choice with this name, as the model's text or the data spell it."""
    alike = [name] if name in choices else [choice for choice in choices if is_like(choice, name)]
    if len(alike) != 1:
        raise ValueError(unknown_name(kind, name, choices))
    return alike[0]


def beside(model: GenerativeModel, outcome: str, predictor: str) -> tuple[np.ndarray, PredictorColumn]:
    """A predictor's value for each observed value of an outcome."""
    columns = {name: each for name, each in model.predictors(outcome).items() if each.values.ndim == 1}
    rows, column = model.outcome_rows[outcome], columns[spelt_as("predictor", predictor, columns)]
    return np.repeat(column.values[rows], model.outcomes[outcome].size // len(rows)), column


def noise_stream(seed: Seed) -> np.random.Generator:
    """A stream of its own: one that repeated the estimate's would tie the noise to the parameters."""
    return np.random.default_rng(seed).spawn(1)[0]


def draw_blocks(evaluate: Evaluate, flat: np.ndarray) -> Iterator[np.ndarray]:
    """The matrix for a few draws at a time, with all of its columns."""
    start, step = 0, 1
    while start < len(flat):
        block = evaluate(flat[start : start + step])
        yield block
        start, step = start + step, max(1, BLOCK_VALUES // max(1, block.shape[1]))


def row_blocks(evaluate: Evaluate, flat: np.ndarray) -> Iterator[np.ndarray]:
    """The matrix for a few data rows at a time, with all draws, as (rows, draws).

    A model's rows cannot be evaluated apart (think of `x - mean(x)`), so a matrix too large to hold is
    computed once, by draws, and turned on its side through a temporary file.
    """
    blocks = draw_blocks(evaluate, flat)
    first = next(blocks)
    n_draws, width = len(flat), first.shape[1]
    step = max(1, BLOCK_VALUES // n_draws)
    with io.BytesIO() if n_draws * width <= HELD_VALUES else tempfile.TemporaryFile() as store:
        _check_room(8 * n_draws * width)
        # Each block is stored with its draws last, so a run of rows is one read from each.
        sizes = []
        for block in chain([first], blocks):
            store.write(np.ascontiguousarray(block.T, dtype=float).data)
            sizes.append(len(block))
        for start in range(0, width, step):
            rows, done = np.empty((min(step, width - start), n_draws)), 0
            for size in sizes:
                store.seek(8 * (done * width + start * size))
                rows[:, done : done + size] = np.frombuffer(store.read(8 * len(rows) * size)).reshape(
                    -1, size
                )
                done += size
            yield rows


def _check_room(n_bytes: int) -> None:
    if n_bytes > 8 * HELD_VALUES and n_bytes > free_disk(tempfile.gettempdir()):
        raise OSError(
            f"This needs {n_bytes / 1e9:.1f} GB of temporary space, which {tempfile.gettempdir()} lacks. "
            "Use fewer draws with n=, or set TMPDIR."
        )
