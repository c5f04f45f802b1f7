"""`mle` and `quap` for a model whose effects are integrated out."""

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.inference.methods import MethodName
from cobnut.inference.modes.approximation import check_approximation
from cobnut.inference.modes.laplace.climbing import Climber, Peak
from cobnut.inference.modes.laplace.geometry import Geometry, coordinates_named, user_slopes
from cobnut.inference.modes.laplace.joint import JointDensity, shaken
from cobnut.inference.modes.laplace.marginal import Marginal, Point
from cobnut.inference.modes.laplace.spread import integrated
from cobnut.inference.modes.laplace.verdict import Verdict, judge
from cobnut.inference.modes.troubles import Troubles
from cobnut.results.estimate import BoxedNormal, Estimate
from cobnut.support.parallel import one_blas_thread
from cobnut.support.text import listing
from cobnut.target.model_protocol import GenerativeModel, Joint, NotIntegrable
from cobnut.target.spaces import Space
from cobnut.target.target import Target

_NEGLIGIBLE = 1e-4  # a squared distance from zero, in standard errors
_FAR_BETTER = 20.0  # in log density
_MOST_CHECKED_COST = 2_000_000  # operations in a Newton step, beyond which quap's check would take too long


class LaplaceFit:
    def __init__(self, target: Target, model: GenerativeModel, method: MethodName, reml: bool) -> None:
        target.require_continuous(method.name)
        self.target, self.method, self.reml = target, method, reml
        is_held = target.variables.unpack(~np.isnan(target.layout.held))
        self.model = joint = model.joint(method is MethodName.quap, [n for n in is_held if is_held[n].any()])
        if reml and not joint.coefficients:
            reason = (
                "this one has other families" if joint.coefficients is None else "this one has no coefficient"
            )
            raise ValueError(
                f"reml=True is for linear models whose outcomes and effects are normal: {reason}."
            )
        self.integrated = (*joint.effects, *(joint.coefficients or () if reml else ()))
        if held := [name for name in self.integrated if is_held[name].any()]:
            raise NotIntegrable(
                f"fixed= cannot hold {listing(held)}, which Laplace's method integrates out. "
                f"Use {'reml=False' if reml and held[0] not in joint.effects else 'cn.nuts'}."
            )
        with np.errstate(all="ignore"), one_blas_thread:
            try:
                self.joint, self.marginal, start = self._begin(joint)
            except CompileError as error:
                raise NotIntegrable(
                    f"Laplace's method needs third derivatives, which this model lacks. Use cn.nuts.\n{error}"
                ) from error
            self.outer = self.joint.split.outer
            self.climber = Climber(self.marginal, Geometry(self.outer))
            self.peak = self._search(start)
            self.is_linear = self.marginal.is_linear
            if reml and not self.is_linear:
                raise ValueError(f"reml=True needs means that are linear in {listing(self.integrated)}.")
            spreads = joint.spreads if method is MethodName.mle else ()
            is_negligible = self.peak.point.x**2 * np.abs(np.diag(self.peak.hessian)) < _NEGLIGIBLE
            level = self.peak.level | self.climber.geometry.vanishing(is_negligible)
            self.peak = self._separated(self.peak._replace(level=level))
            self.verdict = judge(self.climber, self.peak, start.x, self.outer, spreads)

    def _begin(self, model: Joint) -> tuple[JointDensity, Marginal, Point]:
        natural, starts = self.target.density(Space.NATURAL), self.target.starts
        joint = JointDensity(self.target, model, self.integrated, natural.to_user(starts.given(natural)[0]))
        if not joint.is_usable(joint.start):  # this finds another start, or names the line at fault
            joint.start = joint.coordinates_of(natural.to_user(starts.checked(natural)[0]))
        around = next(filter(joint.is_usable, (shaken(joint.start, r) for r in (0.1, 1e-4))), joint.start)
        marginal = Marginal(joint, around)
        x, effects = np.split(self._best_start(joint, model), [joint.n_outer])
        # A narrow prior gives the effects one clear peak, where a wide one and a poor start may not.
        is_spread = coordinates_named(model.spreads, joint.split.outer)
        is_factor = Geometry(joint.split.outer).is_factor
        for narrowing in (0, 1, 3, 6):
            if point := marginal.at(
                np.where(is_factor, x * np.exp(-narrowing), x - narrowing * is_spread), effects
            ):
                return joint, marginal, point
        raise NotIntegrable(
            f"Laplace's method cannot integrate {listing(self.integrated)} out: at the start their density "
            "has no single smooth peak. Remove any that the others determine, give start=, or use cn.nuts."
        )

    def _best_start(self, joint: JointDensity, model: Joint) -> np.ndarray:
        """The slight scatter of a start is far too much for the coefficient of a large predictor."""
        outer, best = joint.split.outer, joint.start
        is_scattered = np.append(~Geometry(outer).is_scale, np.ones(joint.dim - outer.dim, bool))
        calm = np.where(is_scattered, 1e-6 * best, best)
        values = joint.split.join(
            outer.to_user(calm[: outer.dim]), joint.split.inner.to_user(calm[outer.dim :])
        )
        expected = self.target.variables.pack(self.target.variables.unpack(values) | model.centres)
        for other in (calm, joint.coordinates_of(expected)):
            best = other if joint.value(other) > joint.value(best) + _FAR_BETTER else best
        return best

    def _search(self, start: Point) -> Peak:
        peak = self.climber.search(start)
        if not self.marginal.holds_at(peak.point):
            x, effects = peak.point.x, peak.point.effects
            self.marginal = self.climber.marginal = Marginal(self.joint, np.concatenate([x, effects]))
            again = self.marginal.at(x, effects)
            if again is None or not self.marginal.holds_at((peak := self.climber.search(again)).point):
                raise NotIntegrable(
                    f"Laplace's method cannot integrate {listing(self.integrated)} out: which of them "
                    "depend on each other changes with their values. Use cn.nuts."
                )
        self.marginal.compare_with_python(peak.point)
        return peak

    def _separated(self, peak: Peak) -> Peak:
        """In a linear normal model the coefficients are expected to say nothing of the variances.

        So, as in lme4, the errors of the coefficients and effects are those at the estimated variances.
        """
        if not self.is_linear or self.method is not MethodName.mle:
            return peak
        fixed, hessian = self.joint.is_coefficient, peak.hessian.copy()
        own, across = hessian[np.ix_(fixed, fixed)], hessian[np.ix_(fixed, ~fixed)]
        scale = np.where(np.diag(own) > 0, np.diag(own), 1.0)[:, None] ** -0.5
        explained = np.linalg.lstsq(own * scale * scale.T, across * scale, rcond=1e-12)[0]
        hessian[np.ix_(~fixed, ~fixed)] -= (across * scale).T @ explained
        hessian[fixed != fixed[:, None]] = 0.0
        return peak._replace(hessian=hessian, moves=peak.moves * fixed)

    @property
    def troubles(self) -> Troubles:
        return self.verdict.troubles

    def estimate(self) -> Estimate:
        with np.errstate(all="ignore"):
            estimate = self._estimate(self.verdict)
        estimate.search = self
        return estimate

    def _estimate(self, verdict: Verdict) -> Estimate:
        split, peak, troubles = self.joint.split, self.peak, verdict.troubles
        outer, natural, point = split.outer, split.natural, peak.point
        values, stretch = outer.to_user(verdict.limit), user_slopes(outer, point.x)
        geometry = self.climber.geometry
        shown, centre = verdict.limit.copy(), np.where(geometry.is_factor, verdict.limit, point.x)
        for where, user in zip(natural.slices, outer.positions, strict=True):
            if natural.is_user_scale[where].all():
                shown[where], centre[where] = values[user], outer.to_user(point.x)[user]
        root = stretch[:, None] * verdict.root
        problems = troubles.describe(outer.names, shown)
        converged = not (
            troubles.unsettled | troubles.runaway | troubles.unidentified | troubles.undefined
        ).any()
        # Scales that the data leave open stay as they are, and the coefficients still have their errors.
        is_open = (troubles.runaway | troubles.unidentified) & geometry.is_scale
        is_whole = root.shape[1] == np.sum(~peak.level) or (is_open | peak.level & geometry.is_factor).any()
        has_spread = is_whole and not (troubles.without_spread & ~troubles.at_bound & ~is_open).any()
        unknown, shared = (
            troubles.without_spread | (peak.level & ~geometry.is_factor),
            peak.moves @ verdict.root,
        )
        par = split.values(centre, point.effects)
        par[split.outer_places] = values
        # The likelihood is even in an sd, so a draw below zero is reflected, and biases no other parameter.
        is_even = (
            coordinates_named(self.model.spreads, outer)
            & (natural.lower == 0)
            & np.isinf(natural.upper)
            & (self.method is MethodName.mle)
        )
        normal = BoxedNormal(
            centre, root, np.where(is_even, -np.inf, natural.lower), natural.upper, natural.is_user_scale
        )
        is_bounded = [(b.transform, b.variable.shape) for b in self.target.layout.blocks]
        bounds = [
            np.concatenate([np.broadcast_to(getattr(t, side), shape).ravel() for t, shape in is_bounded])
            for side in ("lower", "upper")
        ]
        return Estimate(
            par=par,
            vcov=None,
            variables=self.target.variables,
            method=self.method.value,
            value=point.value,
            converged=converged,
            optim={
                "x": point.x,
                "fun": point.value,
                "jac": peak.gradient,
                "hess": peak.hessian,
                "nit": peak.n_steps,
                "nfev": self.marginal.n_evaluations,
                "method": "Newton, on Laplace's approximation",
                "success": converged,
                "message": " ".join(problems) or "Converged.",
            },
            problems=problems,
            notes=self._notes(values),
            normal=normal if has_spread else None,
            bounds=np.array(bounds),
            target=self.target,
            integrated=integrated(split, self.integrated, peak, centre, root, shared, unknown),
            n_parameters=outer.dim
            + sum(self.target.variables[n].size for n in self.integrated if n not in self.model.effects),
            reml=self.reml,
        )

    def _notes(self, values: np.ndarray) -> list[str]:
        notes, outer = [], self.outer
        if self.model.effects:
            how = "exactly" if self.is_linear else "by Laplace's method"
            notes.append(
                f"Integrated out {how}, and shown at their conditional modes: {listing(self.model.effects)}."
            )
        edges = []
        for block, where, user in zip(outer.layout.blocks, outer.slices, outer.positions, strict=True):
            chosen = np.flatnonzero(self.verdict.is_singular[where])
            if block.transform.elementwise:
                edges += [f"{outer.names[where][k]} is {values[user][k]:g}" for k in chosen]
            elif len(chosen):
                edges.append(f"{block.variable.name} is singular")
        if edges:
            notes.append(
                f"The likelihood is highest where {listing(edges)}, so simpler effects would fit as well. "
                "There is no standard error at such an edge."
            )
        return notes

    def check(self, estimate: Estimate, rng: np.random.Generator) -> None:
        """Weigh draws of the outer parameters by their marginal posterior."""
        natural, normal = self.joint.split.natural, estimate.normal
        if normal is None or self.peak.level.any() or not natural.dim:
            return
        if self.marginal.cost > _MOST_CHECKED_COST:
            estimate.notes.append("The model is too large for the normal approximation to be checked.")
            return

        def log_density(x: np.ndarray) -> float:
            free = np.where(natural.is_user_scale, self.outer.from_user(natural.to_user(x)), x)
            point = self.climber.moved(self.peak.point, self.peak.moves, free - self.peak.point.x)
            return natural.constrain(x)[1] - point.value if point else -np.inf

        with np.errstate(all="ignore"), one_blas_thread:
            estimate.pareto_k, doubt = check_approximation(
                lambda points: np.array([log_density(x) for x in points]),
                natural.names,
                normal,
                rng,
                is_costly=True,
            )
        estimate.problems += doubt
