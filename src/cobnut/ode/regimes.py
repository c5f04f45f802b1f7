"""A right-hand side between two switches, and the crossing from one such regime to the next.

Where the flow on both sides of a switch leads back to it, the solution slides along it. The rate is
then Filippov's: the mixture of the two that keeps the margin at zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.passes.modes import FREE
from cobnut.compiler.runtime.intrinsics import stop_gradient, writable_copy
from cobnut.library.scipy.crossings import Bracket, free_mode, newton_step, next_mode, value_near
from cobnut.library.signatures import Switches, Vector
from cobnut.ode.explicit import Step
from cobnut.ode.problem import Tally


class Crossing(NamedTuple):
    t: float  # from which to go on
    y: Vector
    t_switch: float
    y_switch: Vector
    sides_before: Vector  # of the events
    sides_after: Vector


class _Locked(NamedTuple):
    switches: Switches
    n: int
    mode: Vector
    other: Vector  # the mode across the switch, while sliding
    slots: Vector  # holds the slot of that switch, or -1
    surface: Vector  # for each slot, whether it is that switch
    slack: Vector  # added to the margins, so that neither noise nor the end of a slide counts as a crossing

    @property
    def can_slide(self) -> bool:
        return bool(self.switches.jump_with[1])

    @property
    def slot(self) -> int:
        return self.slots[0]

    def become(self, following: "_Locked") -> None:
        self.mode[:], self.slack[:] = following.mode, following.slack
        if self.can_slide:
            self.other[:], self.slots[:], self.surface[:] = (
                following.other,
                following.slots,
                following.surface,
            )

    def _rate_in(self, mode: Vector, t: float, y: Vector) -> Vector:
        return self.switches.value(mode, t, y)[: self.n]

    def _speeds(self, t: float, y: Vector, rate: Vector) -> Vector:
        return self.switches.slopes(self.mode, (t, y), (1.0, rate))

    def _both_sides(self, t: float, y: Vector, rate: Vector) -> tuple[Vector, float, float]:
        """The rate across the switch, and how fast each side's flow presses towards the switch."""
        across = self._rate_in(self.other, t, y)
        return across, -self._speeds(t, y, rate)[self.slot], self._speeds(t, y, across)[self.slot]

    def _sliding(self, t: float, y: Vector, rate: Vector) -> Vector:
        if self.can_slide and self.slot >= 0:
            across, here, there = self._both_sides(t, y, rate)
            rate += (across - rate) * (here / (here + there))
        return rate

    def rate(self, t: float, y: Vector) -> Vector:
        return self._sliding(t, y, value_near(self.switches, self.mode, t, y)[: self.n])

    def margins(self, t: float, y: Vector) -> Vector:
        """Those of the decisions, then the two that end a slide."""
        margins = self.switches.margins(self.mode, t, y) + (
            self.slack if self.switches.follows_state.any() else 0.0
        )
        if not self.can_slide:
            return stop_gradient(margins)
        margins = np.append(margins, [0.0, 0.0])
        if self.slot >= 0:
            nearest = np.minimum(margins[:-2], self.switches.margins(self.other, t, y))
            margins[:-2] = np.where(self.surface, 0.0, nearest)
            margins[-2], margins[-1] = self._both_sides(t, y, self._rate_in(self.mode, t, y))[1:]
        return stop_gradient(margins)

    def sides(self, t: float, y: Vector) -> Vector:
        """Of the events. A slide is on the side that it last reached."""
        mode = np.where(self.slot >= 0, self.other, self.mode) if self.can_slide else self.mode
        return stop_gradient(self.switches.value(mode, t, y)[self.n :])

    def _noise(self, t: float, y: Vector, changes: Vector) -> Vector:
        """The rounding error of each margin that stands still, as that of `abs(y - c)` at rest at c."""
        if not self.switches.follows_state.any():
            return self.slack
        errors = 1e-14 * np.abs(y) * (2 + np.cos(2.0 * np.arange(len(y))))
        noise = np.abs(stop_gradient(self.switches.slopes(self.mode, (t, y), (0.0, errors))))
        return np.where(np.abs(stop_gradient(changes)) < 1e4 * noise, noise, 0.0)

    def _following(
        self, t: float, y: Vector, crossed: Vector, speeds: Vector, was_on: Vector, noise: Vector
    ) -> "_Locked":
        switches = self.switches
        mode, together = next_mode(switches, was_on, (t, y), speeds, crossed)
        if not self.can_slide:
            return self._replace(mode=mode, slack=noise)
        first, margins = np.argmax(crossed), stop_gradient(switches.margins(mode, t, y))
        surface = together | ((margins > 0) & (margins <= 1e3 * abs(margins[first])))
        trial = self._replace(other=mode, slots=np.array([first]), surface=surface, slack=np.zeros(len(mode)))
        if self.slot >= 0:
            held = [np.where(self.surface, side, FREE) for side in (self.mode, self.other)]
            sides = [np.where((side == FREE) & crossed, mode, side) for side in held]
            trial = self._replace(
                mode=switches.outcomes(sides[0], t, y), other=switches.outcomes(sides[1], t, y)
            )
        _, here, there = trial._both_sides(t, y, trial._rate_in(trial.mode, t, y))
        here, there = stop_gradient(here), stop_gradient(there)
        slides = (here > 0) & (there > 1e-9 * here)
        mode = np.where(slides | ((self.slot >= 0) & (here <= 0)), trial.mode, trial.other)
        drift = np.abs(stop_gradient(switches.margins(mode, t, y))) + 1e-12 * abs((here + there) * t)
        slack = np.where(trial.surface & (self.slot >= 0), 2 * drift, noise)
        other, slots = trial.other.copy(), np.where(slides, trial.slots, -1)
        return _Locked(switches, self.n, mode, other, slots, trial.surface.copy(), slack)

    def _margin(self, was_on: Vector, slot: int | np.intp, t: float, y: Vector) -> float:
        """With its derivatives. The two slots past the decisions' are those that end a slide."""
        if self.can_slide and slot >= self.switches.size:
            _, here, there = self._both_sides(t, y, self._rate_in(self.mode, t, y))
            return here if slot == self.switches.size else there
        return self.switches.margins(was_on, t, y)[slot]

    def cross(
        self, bracket: Bracket, t: float, y: Vector, y_before: Vector, span: float
    ) -> tuple["_Locked", Crossing]:
        """From (t, y), which is at the bracket's end.

        The switch is really a `delay` later, of value zero. A midpoint step there in this regime, and one
        back in the next, give the state its first and second derivatives.
        """
        switches, fixed = self.switches, (stop_gradient(t), stop_gradient(y))
        t_old: Any = t
        y_old = y
        if switches.has_edges:
            goes_back = ~np.all(np.isfinite(self._rate_in(self.mode, *fixed)))
            t_old = t - np.where(goes_back, bracket.after - bracket.before, 0.0)
            y_old = y + stop_gradient(np.where(goes_back, y_before - y, 0.0))
        rate = stop_gradient(self.rate(t_old, y_old))
        slot, was_on = np.argmax(bracket.crossed), self.mode
        crossed = bracket.crossed[: switches.size].copy()
        if self.can_slide:  # the decision that has crossed may be one that only the other side makes
            is_across = (self.slot >= 0) & ~(switches.margins(self.mode, *fixed)[np.argmax(crossed)] < 0)
            was_on = np.where(is_across, self.other, self.mode)
        speeds = stop_gradient(switches.slopes(was_on, fixed, (1.0, rate)))
        following = self._following(*fixed, crossed, speeds, was_on, self._noise(*fixed, speeds * span))
        margin = self._margin(was_on, slot, t, y)
        if self.can_slide and slot >= switches.size:
            nudge = 1e-8 * stop_gradient(span)
            speed = stop_gradient(self._margin(was_on, slot, t + nudge, y + nudge * rate) - margin) / nudge
        else:
            speed = speeds[slot]
        delay = newton_step(margin, speed)
        there = self.rate(t_old + delay / 2, y_old + delay / 2 * rate)
        next_rate = stop_gradient(following.rate(*fixed))
        back = following.rate(t + delay / 2, y + delay * (rate - next_rate / 2))
        delay += newton_step(self._margin(was_on, slot, t + delay, y + delay * there), speed)
        # The steps that follow move with a switch in time, at which a power of `t - lag` may be singular.
        stays = switches.has_edges and slot < switches.size and not switches.follows_state[slot]
        t_next, y_next = t + (delay if stays else 0.0), y + delay * (there - np.where(stays, 0.0, back))
        return following, Crossing(
            t_next, y_next, t + delay, y + delay * there, self.sides(*fixed), following.sides(*fixed)
        )


class Regime:
    """The function behind `switches` gives the rates, and then the side that each event is on."""

    def __init__(self, switches: Switches, t: float, y: Vector, span: float) -> None:
        mode, size = switches.outcomes(free_mode(switches), t, y), switches.size
        arrays = mode, mode, np.array([-1]), np.zeros(size, bool), np.zeros(size)
        self.locked = _Locked(switches, len(y), *[writable_copy(array) for array in arrays])
        self.can_slide, self.follows_state = self.locked.can_slide, switches.follows_state.any()
        self.tally, self.span = Tally(size, span), span

    def rate(self, t: float, y: Vector) -> Vector:
        return self.locked.rate(t, y)

    def margins_along(self, step: Step) -> Callable[[float], Vector]:
        return lambda t: self.locked.margins(t, step.at(t) if self.follows_state else step.y_start)

    def cross(self, bracket: Bracket, t: float, y: Vector, y_before: Vector) -> Crossing:
        self.tally.add(bracket.after)
        following, crossing = self.locked.cross(bracket, t, y, y_before, self.span)
        self.locked.become(following)
        return crossing
