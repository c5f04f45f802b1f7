"""Gathering what the report shows, and filling in its template."""

import base64
import inspect
import io
import platform
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import metadata, resources
from os import PathLike
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from cobnut import __version__, plots
from cobnut.plots.canvas import DEFAULT_PANELS, distinct_sizes, pick
from cobnut.results.diagnostics.verdict import Verdict, verdict_of
from cobnut.results.estimate import Estimate
from cobnut.results.fit import Fit
from cobnut.results.tables.precis import choose, headline, precis
from cobnut.support.files import check_writable, replacing
from cobnut.support.text import printable_lines

_MAX_OPEN_ROWS = 30
_MAX_FORESTS = 4
_DPI = 110


class Picture(NamedTuple):
    """`png` is base64. It is empty if the plot could not be made, and then `caption` says why."""

    title: str
    caption: str
    png: str


def write_report(
    result: Fit | Estimate, path: str | PathLike[str], title: str, prob: float, provenance: Mapping[str, str]
) -> None:
    check_writable(path)
    verdict = verdict_of(result)
    everything = precis(result, prob, depth=None)
    featured = _featured(result, verdict)
    is_long = len(everything) > _MAX_OPEN_ROWS
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable_lines
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        headline=headline(result),
        verdict=verdict,
        model=_model_text(result),
        is_sampled=isinstance(result, Fit),
        percent=f"{100 * prob:g}%",
        table=precis(result, prob, pars=featured) if is_long else everything,
        full_table=everything if is_long else None,
        pictures=list(_pictures(result, featured, prob)),
        settings=dict(provenance) | _settings(result),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _model_text(result: Fit | Estimate) -> str:
    if result.model is not None:
        return textwrap.dedent(result.model.text).strip()
    try:
        functions = result.target.functions if result.target else ()
        return "\n".join(textwrap.dedent(inspect.getsource(f)) for f in functions) or getattr(
            result, "formula", ""
        )
    except (OSError, TypeError):  # a function typed at a prompt, or an object that is called
        return ""


def _featured(result: Fit | Estimate, verdict: Verdict) -> list[str]:
    """A few parameters to show in full: half of them those with problems, and then the scalars."""
    troubled = choose(result.variables, verdict.parameters)[0].tolist() if verdict.parameters else []
    usual, some_are_left_out = pick(result, None, DEFAULT_PANELS)
    if not some_are_left_out:
        return [result.names[position] for position in usual]
    positions = list(dict.fromkeys(troubled[: DEFAULT_PANELS // 2] + usual))[:DEFAULT_PANELS]
    return [result.names[position] for position in positions]


def _pictures(result: Fit | Estimate, featured: list[str], prob: float) -> Iterator[Picture]:
    some = f" These are {len(featured)} of the {len(result.names):,} parameters." * (featured != result.names)
    has_draws = isinstance(result, Fit) or result.can_sample
    if isinstance(result, Fit):
        caption = (
            "Each colour is a chain. Healthy chains overlap in one level band, with no drift or flat stretch."
        )
        yield _picture("Traces", caption + some, partial(plots.trace, result, featured))
    if has_draws:
        caption = f"Higher means more plausible. The bar is the {100 * prob:g}% interval."
        yield _picture("Posterior", caption + some, partial(plots.density, result, featured, prob=prob))
    for name, size in [each for each in distinct_sizes(result).items() if each[1] > 3][:_MAX_FORESTS]:
        caption = f"All {size:,} values of this parameter."
        yield _picture(name, caption, partial(plots.forest, result, name, prob=prob))
    if isinstance(result, Fit) and np.any(result.stats.get("divergent", False)) and len(featured) > 1:
        caption = "Crosses that gather in one place show where the sampler could not follow the posterior."
        yield _picture("Divergent transitions", caption, partial(plots.pairs, result, featured[:4]))
    if has_draws and result.model is not None and result.model.outcomes:
        caption = "The data against data simulated from the fit. If the model is apt, they look alike."
        yield _picture("Predictive check", caption, partial(plots.predictive_check, result))


def _picture(title: str, caption: str, plot: Callable[..., Figure]) -> Picture:
    buffer = io.BytesIO()
    try:
        with warnings.catch_warnings():
            # The tables have such labels in full, in the browser's own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            plot(ax=Figure()).savefig(buffer, format="png", dpi=_DPI)
    except ValueError as error:  # a custom likelihood, for one, cannot be simulated
        return Picture(title, f"There is no plot: {error}", "")
    return Picture(title, caption, base64.b64encode(buffer.getvalue()).decode())


def _settings(result: Fit | Estimate) -> dict[str, object]:
    settings: dict[str, object] = {"method": result.method, "seed": result.seed}
    if isinstance(result, Fit):
        settings |= {"n_chains": result.n_chains, "n_samples": result.n_samples} | result.options
    elif "start" in result.optim:
        settings["start"] = np.array2string(result.optim["start"], separator=", ", threshold=50)
    if result.model is not None:
        settings |= {f"model's {name}": value for name, value in result.model.options.items() if value}
        settings["data"] = ", ".join(
            f"{name} ({' × '.join(map(str, np.shape(values))) or values})"
            for name, values in result.model.data.items()
        )
    versions = [f"{package} {metadata.version(package)}" for package in ("numpy", "scipy", "llvmlite")]
    settings["this page was written by"] = ", ".join(
        [f"cobnut {__version__}", *versions, f"Python {platform.python_version()} on {platform.machine()}"]
    )
    return settings
