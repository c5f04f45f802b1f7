"""A whole solve by explicit steps, which starts afresh at each switch of the right-hand side."""

from collections.abc import Callable

import numpy as np

from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.library.scipy.crossings import CrossingSearch
from cobnut.library.signatures import Switches
from cobnut.ode.events import Events
from cobnut.ode.explicit import Step, Stepper
from cobnut.ode.problem import Problem
from cobnut.ode.regimes import Regime
from cobnut.ode.sundials import fail
from cobnut.ode.tableaus import tableau

Recorder = Callable[[Step, float, bool], None]

MAX_STEPS = 100_000
_STIFF_STEPS = 15  # held back by stability, before the steps still to go are counted
_WORTH_SWITCHING = 1000  # explicit steps cost so much less than CVODE's


class March:
    """`record(step, end, is_last)` is given each step, and the time up to which it holds.

    It gives up if its step becomes too small, and with `watch_stiffness` also on a stiff problem.
    """

    def __init__(self, problem: Problem, method: str, record: Recorder, watch_stiffness: bool) -> None:
        self.problem, self.method, self.record = problem, tableau(method), record
        self.watch_stiffness = watch_stiffness
        self.steps = 0.0  # an integer would be found to be a counter, and the loop be traced once more
        self.held, self.t = 0, 1.0 * problem.start
        self.shortest = np.inf  # time between two switches
        self.is_finished, self.has_given_up = not problem.end > problem.start, False

    def _choose_step(self, stepper: Stepper) -> None:
        if self.problem.first_step:
            stepper.h = 1.0 * self.problem.first_step
        else:
            stepper.choose_first_step(self.problem.end - stepper.t)

    def _attempt(self, stepper: Stepper) -> Step:
        self.steps += 1
        if not self.watch_stiffness and self.steps > MAX_STEPS:
            fail(f"it needed more than {MAX_STEPS} steps", stepper.t)
        return stepper.attempt(self.problem.end, self.problem.settings.max_step)

    def _review(self, stepper: Stepper, step: Step) -> None:
        gives_up = stepper.is_stuck()
        if self.watch_stiffness:
            self.held = self.held + (step.is_held_by_stability() | stepper.is_held_at_rest())
            slow = (self.held > _STIFF_STEPS) & (self.problem.end - stepper.t > _WORTH_SWITCHING * stepper.h)
            gives_up = gives_up | slow | (self.steps > MAX_STEPS // 5)
        self.has_given_up = gives_up & np.logical_not(self.is_finished)

    def smoothly(self) -> None:
        field, y0, start, end, settings, _ = self.problem
        stepper = Stepper(self.method, field, start, y0, settings.rtol, settings.atol)
        self._choose_step(stepper)
        while not (self.is_finished | self.has_given_up):
            step = self._attempt(stepper)
            if step.is_good:
                self.record(step, end if step.is_last else step.start + step.h, step.is_last)
                stepper.accept(step)
                self.is_finished = step.is_last
            self._review(stepper, step)
        self.t = stepper.t

    def across(self, switches: Switches, events: Events | None) -> None:
        _, y0, start, end, settings, _ = self.problem
        regime, search, starts_afresh = (
            Regime(switches, start, y0, end - start),
            CrossingSearch(end - start),
            True,
        )
        stepper = Stepper(
            self.method,
            regime.rate,
            start,
            y0,
            settings.rtol,
            settings.atol,
            switches.is_short and not regime.can_slide,
        )
        while not (self.is_finished | self.has_given_up):
            if starts_afresh:
                stepper.slope[:] = regime.rate(stepper.t, stepper.y)
                stepper.resting_step, h = np.inf, stepper.h
                self._choose_step(stepper)
                stepper.h, starts_afresh = max(stepper.h, min(h, stepper.resting_step)), False
            step = self._attempt(stepper)
            if step.is_good:
                until, self.is_finished = end if step.is_last else step.start + step.h, step.is_last
                bracket = search.first_crossing(regime.margins_along(step), step.start, until)
                if starts_afresh := bracket.is_found:
                    cut = bracket.after + (step.start - stop_gradient(step.start))
                    crossing = regime.cross(bracket, cut, step.at(cut), step.at(bracket.before))
                    stepper.t, stepper.y[:] = crossing.t, crossing.y
                    stepper.h, until = step.h, crossing.t_switch
                    self.is_finished = until >= end
                    if events is not None:
                        events.note(crossing)
                else:
                    stepper.accept(step)
                self.record(step, until, self.is_finished)
                self.is_finished = self.is_finished | (events is not None and events.has_ended)
            self._review(stepper, step)
        self.t = stepper.t
        self.shortest = regime.tally.shortest
        if events is not None and not self.has_given_up:
            y = stepper.y + (end - stepper.t) * stepper.slope
            events.note_end(regime.locked.sides(end, y), end, y)
