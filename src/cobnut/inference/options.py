"""The options that methods share. `nuts` describes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, TypedDict

from cobnut.target.layout import Start
from cobnut.target.options import FunctionOptions, TargetOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from cobnut.inference.metropolis.proposals import Proposals


class ChainOptions(TypedDict, total=False):
    progress: bool | None
    save_warmup: bool
    thin: int
    keep: str | Iterable[str] | None
    min_ess: float | None
    max_samples: int | None
    checkpoint: str | PathLike[str] | None


class RunOptions(ChainOptions, total=False):
    n_threads: int | None
    executor: Executor | None


class SamplerOptions(FunctionOptions, RunOptions):
    pass


class MethodOptions(TargetOptions, ChainOptions, total=False):
    """All that one method or another takes, but for the seed and where it runs."""

    theta0: Start | None
    n_warmup: int | None
    n_samples: int
    n_chains: int | None
    max_treedepth: int
    target_accept: float
    step_size: float
    adapt_mass: bool
    adaptation: str
    reparametrise: bool | None
    find_modes: bool
    n_temperatures: int | None
    within: str | None
    prior_transform: Callable[..., object] | None
    proposals: Proposals
    debug: bool | int
    reml: bool


RUN_DEFAULTS: RunOptions = {"save_warmup": False, "thin": 1}  # the others are None
