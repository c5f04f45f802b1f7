"""A sampler's run from its seed to its `Fit`. Everything here is common to all the samplers."""

import copy
import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.inference.options import RUN_DEFAULTS, RunOptions
from cobnut.inference.runner.chain import Sampler
from cobnut.inference.runner.chain_task import ChainTask
from cobnut.inference.runner.progress import ProgressBar
from cobnut.inference.runner.stored_rows import StoredColumns, allocate
from cobnut.results.diagnostics.checks import diagnose
from cobnut.results.diagnostics.convergence import convergence
from cobnut.results.diagnostics.diagnosis import SamplingWarning
from cobnut.results.fit import Fit
from cobnut.results.rows import side_by_side, split
from cobnut.support.arguments import flag, optional, positive, whole
from cobnut.support.machine import usable_cores
from cobnut.support.parallel import one_blas_thread, run_in_turns
from cobnut.target.spot_checks import Spots, spot_check, telling_rows

if TYPE_CHECKING:
    from cobnut.inference.runner.checkpoint import Checkpoint

MAX_CHAINS = 10_000
DEFAULT_CHAINS = 4
# Unless max_samples says otherwise, min_ess may lengthen a run by this factor.
DEFAULT_GROWTH = 20
# Chains with no ESS after this many draws will not get one from more.
_ENOUGH_TO_BE_STUCK = 100
_USUAL_LENGTH = 1000


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during sampling. `fit` has the draws that every chain had reached."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(
            f"stopped after {fit.n_samples} draws per chain. They are this exception's .fit, "
            "which at a prompt is sys.last_value.fit"
        )
        self.fit = fit


class Run:
    def __init__(
        self, sampler: Sampler, n_samples: int, n_chains: int | None, seed: int | None, options: RunOptions
    ) -> None:
        """Check the options. Nothing is compiled yet."""
        self.sampler = sampler
        self.n_samples = whole("n_samples", n_samples, 1)
        if n_chains is None:
            n_chains = sampler.target.n_starts or DEFAULT_CHAINS
        self.n_chains = whole("n_chains", n_chains, 1, MAX_CHAINS)
        options = RUN_DEFAULTS | options
        self.n_threads = optional(whole, "n_threads", options.get("n_threads"), 1)
        self.progress = optional(flag, "progress", options.get("progress"))
        self.save_warmup = flag("save_warmup", options["save_warmup"])
        self.thin = whole("thin", options["thin"], 1)
        self.columns = StoredColumns(sampler, options.get("keep"))
        self.min_ess = optional(positive, "min_ess", options.get("min_ess"))
        self.max_samples = DEFAULT_GROWTH * self.n_samples
        if (max_samples := options.get("max_samples")) is not None:
            if self.min_ess is None:
                raise ValueError("max_samples is the cap for min_ess, which was not given")
            self.max_samples = whole("max_samples", max_samples, self.n_samples)
        self.executor = executor = options.get("executor")
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
        self.checkpoint: Checkpoint | None = None
        if (checkpoint := options.get("checkpoint")) is not None:
            from cobnut.inference.runner import checkpoint as checkpoints

            if not isinstance(checkpoint, str | os.PathLike):
                raise TypeError(f"checkpoint must be a path, not {checkpoint!r}")
            self.checkpoint = checkpoints.Checkpoint(checkpoint)
            seed = self.checkpoint.seed if seed is None else seed
        self.seed = int.from_bytes(os.urandom(4)) if seed is None else whole("seed", seed, 0)

    def complete(self) -> Fit:
        """Sample, for longer if `min_ess` wants that, and warn of anything wrong."""
        with ExitStack() as self._resources:
            self._start()
            with self._keeping_draws():
                fit = self._sample(self.n_samples)
                while (wanted := self._length_wanted(fit)) > fit.n_samples:
                    fit = self._sample(wanted)
                return self._checked(fit)

    def _length_wanted(self, fit: Fit) -> int:
        if self.min_ess is None:
            return fit.n_samples
        ess = np.fmin.reduce(np.fmin(fit.convergence.ess_bulk, fit.convergence.ess_tail))
        if ess >= self.min_ess or (np.isnan(ess) and fit.n_samples >= _ENOUGH_TO_BE_STUCK):
            return fit.n_samples
        # A little over the estimate saves another round, but the estimate is poor while it is small.
        growth: float = np.fmin(1.1 * self.min_ess / ess, 4)
        return min(math.ceil(growth * fit.n_samples), self.max_samples)

    @contextmanager
    def _keeping_draws(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise Interrupted(self._fit(min(len(self.rows), *(task.n_rows for task in self.tasks)))) from None

    def _start(self) -> None:
        search = np.random.SeedSequence(self.seed)
        self.seeds, self._rng = search.spawn(self.n_chains), np.random.default_rng(search)
        self.starts = self.sampler.target.starts.checked(
            self.sampler.density, self.n_chains, self._rng, self.sampler.needs_gradient
        )
        self.columns.values(self.starts[:1])  # compiles what that needs, once and not in each thread
        self.rows = np.empty((0, self.n_chains, self.columns.width))
        if self.checkpoint:
            settings: dict[str, object] = {
                "method": self.sampler.method.value,
                "seed": self.seed,
                "n_chains": self.n_chains,
            }
            settings |= {"thin": self.thin, "save_warmup": self.save_warmup, **self.sampler.options}
            if fixed := self.sampler.target.fixed:
                settings["fixed"] = fixed
            settings["parameters"] = self.columns.variables.to_json()
            self.checkpoint.claim(settings | self._circles, self.sampler, self.starts)
            if findings := self.checkpoint.findings():
                self.sampler.adopt(findings)
        self._prepare_for_python(self.n_samples, has_warmed_up=False)
        self._take_up_tasks()

    def _prepare_for_python(self, n_samples: int, has_warmed_up: bool) -> None:
        if self.executor is None and self.sampler.calls_python:
            from cobnut.inference.runner.slow_densities import workers_for

            n_workers = min(self.n_threads or usable_cores(), self.n_chains)
            maker = self.sampler.chain_maker()
            length = n_samples * self.thin + self.sampler.expected_warmup * (not has_warmed_up)
            self.executor = self._resources.enter_context(
                workers_for(self.sampler, maker, self.starts, length, n_workers)
            )

    @property
    def _circles(self) -> dict[str, object]:
        circles = self.sampler.target.circles
        return {"periodic": {name: list(ends) for name, ends in circles.items()}} if circles else {}

    def _take_up_tasks(self) -> None:
        self.tasks = self._new_tasks()
        if self.checkpoint:
            for task in self.tasks:
                task.resume(self.checkpoint)
                position, log_density = task.chain.current
                self.checkpoint.require_equal(self.sampler.evaluate(position), log_density)

    def _new_tasks(self) -> list[ChainTask]:
        maker, origins = self.sampler.chain_maker(), list(zip(self.starts, self.seeds, strict=True))
        dim, cost = self.sampler.density.dim, self.sampler.density.program.cost
        tasks = [
            ChainTask(number, maker(*origin), self.columns, self.thin, self.save_warmup, dim, cost)
            for number, origin in enumerate(origins)
        ]
        if self.executor:
            from cobnut.inference.runner.remote import RemoteStepper, Shipment

            shipment = Shipment(maker)
            for task, origin in zip(tasks, origins, strict=True):
                task.stepper = RemoteStepper(task.chain, self.executor, shipment, origin)
        elif not self.sampler.calls_python:
            for task in tasks:  # threads left over share each chain's long loops
                task.chain.workspace.use_threads(self._thread_count() // self.n_chains)
        return tasks

    def _sample(self, n_samples: int) -> Fit:
        """Bring every chain up to `n_samples` stored draws."""
        spill = self.checkpoint.folder if self.checkpoint else None
        self._move_to(allocate((n_samples, self.n_chains, self.columns.width), spill))
        bar = ProgressBar(self.progress)
        try:
            with one_blas_thread if self.sampler.uses_blas else nullcontext():
                if self.sampler.looks_around:
                    self._look_around(lambda: self._show(bar))
                self._finish_tasks(lambda: self._show(bar))
            self._show(bar)
        finally:
            bar.close()
        fit = self._fit(n_samples)
        fit.options |= self.sampler.facts_about(fit, [task.chain.current[0] for task in self.tasks])
        fit.convergence = convergence(fit.unrolled, min(self.n_threads or MAX_CHAINS, usable_cores()))
        return fit

    def _move_to(self, rows: np.ndarray) -> None:
        for task in self.tasks:
            task.move_to(rows[:, task.number])
        self.rows = rows

    def _look_around(self, tick: Callable[[], None]) -> None:
        """Warm up, and let the sampler say whether these are the chains to go on with."""
        self._pause(True)
        self._finish_tasks(tick)
        # Past the default length the search gets no longer, so that a longer run starts with the same draws.
        n_iterations = min(len(self.rows) * self.thin, _USUAL_LENGTH)
        search = self.sampler.search([task.chain for task in self.tasks], n_iterations, self._rng)

        def conclude() -> None:
            findings = search()
            if self.checkpoint:
                self.checkpoint.record(findings, self.n_chains)
            self.sampler.adopt(findings)
            self._pause(bool(findings.fresh_start))

        # A search seldom finds anything, so the chains go on beside it unless their draws would be saved.
        if self.checkpoint or self.executor or self.sampler.calls_python:
            conclude()
        else:
            self._pause(False)
            run_in_turns(self.tasks, self._thread_count(), tick, first=conclude)
        if self.sampler.findings.fresh_start:
            self._take_up_tasks()
            self._move_to(self.rows)

    def _pause(self, pauses: bool) -> None:
        for task in self.tasks:
            task.pauses = pauses

    def _finish_tasks(self, tick: Callable[[], None]) -> None:
        while not all(task.done for task in self.tasks):
            run_in_turns([task for task in self.tasks if not task.idle], self._thread_count(), tick)
            if waiting := [task.chain for task in self.tasks if task.chain.waiting]:
                states = [task.chain.state for task in self.tasks]
                for chain in waiting:
                    chain.confer(states)

    def _thread_count(self) -> int:
        if self.n_threads:
            return self.n_threads
        if self.executor:
            return self.n_chains  # each thread only waits for its chain's worker
        # Python callbacks would only fight over the interpreter, and may not be safe in threads.
        return 1 if self.sampler.calls_python else usable_cores()

    def _show(self, bar: ProgressBar) -> None:
        if not bar.wanted:
            return
        done = total = 0
        for task in self.tasks:
            warmup = max(task.n_warmup, self.sampler.expected_warmup * task.chain.warming_up)
            done += task.n_warmup + min(task.n_sampled, len(self.rows) * self.thin)
            total += warmup + len(self.rows) * self.thin
        n_rows = min(task.n_rows for task in self.tasks)
        warming = any(task.chain.warming_up for task in self.tasks)
        note = "warming up" if warming else f"{n_rows:,} of {len(self.rows):,} draws per chain"
        bar.update(done / total, note)

    def _fit(self, n_samples: int) -> Fit:
        tunings = [task.chain.tuning() for task in self.tasks]
        options = self.sampler.options | {"n_warmup_used": [task.n_warmup for task in self.tasks]}
        options |= {"n_samples": n_samples, "n_chains": self.n_chains, "thin": self.thin}
        options |= {**self._circles, **self.sampler.findings.facts}
        if self.min_ess:
            options |= {"min_ess": self.min_ess, "max_samples": self.max_samples}
        target = self.sampler.target
        if fixed := target.fixed:
            options["fixed"] = fixed
        if target.inferred_bounds:
            options["inferred_bounds"] = {name: list(ends) for name, ends in target.inferred_bounds.items()}
        common: dict[str, Any] = {
            "variables": self.columns.variables,
            "method": self.sampler.method.value,
            "seed": self.seed,
            "options": options,
            "target": target,
        }
        warmup = None
        if self.save_warmup:
            warmups = [np.concatenate(task.warmup_rows) for task in self.tasks]
            rows = side_by_side(warmups, self.columns.variables.size)
            warmup = Fit(**split(rows, self.sampler.stat_types), **common)
        stored = split(self.rows[:n_samples], self.sampler.stat_types)
        at_the_end = all(task.n_sampled == n_samples * self.thin and task.done for task in self.tasks)
        return Fit(
            **stored,
            tuning={name: np.array([tuning[name] for tuning in tunings]).T for name in tunings[0]},
            rejections=sum((Counter(task.chain.rejections()) for task in self.tasks), Counter()),
            warmup=warmup,
            derived=target.derived(stored["draws"]) if self.columns.variables == target.outputs else None,
            continuation=self._extend if at_the_end else None,
            **common,
        )

    def _extend(self, fit: Fit, n: int) -> Fit:
        """Continue on copies of the chains, so that `fit` can be extended again to the same draws."""
        run = copy.copy(self)
        run.checkpoint = run.min_ess = run.executor = None
        with ExitStack() as run._resources:
            run._prepare_for_python(whole("n", n, 1), has_warmed_up=True)
            run.tasks = run._new_tasks()
            for task, original in zip(run.tasks, self.tasks, strict=True):
                task.continue_from(original)
            with run._keeping_draws():
                longer = run._sample(len(self.rows) + n)
                discarded = fit.options.get("discarded")
                return run._checked(longer.discard(discarded) if discarded else longer)

    def _checked(self, fit: Fit) -> Fit:
        self._compare_with_python(fit)
        diagnosis = diagnose(fit, only_if_faulty=True)
        if not diagnosis.ok:
            warnings.warn(diagnosis.brief(), SamplingWarning, stacklevel=4)
        return fit

    def _compare_with_python(self, fit: Fit) -> None:
        density, size = self.sampler.density, self.sampler.target.variables.size
        rows = self.rows.reshape(-1, self.columns.width)
        log_densities = rows[:, self.columns.variables.size]
        is_whole = self.columns.variables.names[:size] == self.sampler.target.names  # `keep` has dropped none

        def positions(choose: Callable[[], list[int]]) -> list[np.ndarray]:
            with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):  # a draw rounded to its bound
                if is_whole:
                    return list(density.from_user(rows[choose(), :size]))
            return [task.chain.current[0] for task in (self.tasks[0], *self.tasks)]

        def others() -> Spots:
            middle, *points = positions(
                lambda: [len(rows) // 2, *telling_rows(rows[:, :size], log_densities)]
            )
            direction = (middle - points[-1]) / math.sqrt(2 * density.dim)
            return points, direction if self.sampler.needs_gradient and np.isfinite(direction).all() else None

        steps = float(np.mean(fit.stats["n_leapfrog"])) if "n_leapfrog" in fit.stats else 1.0
        evaluations = steps * sum(task.n_warmup + task.n_sampled for task in self.tasks)
        least_likely = positions(lambda: [int(log_densities.argmin())])[0]
        spot_check(fit, density, least_likely, others, evaluations / self._thread_count())
