"""The `~` lines of a formula's right side: its design, its group effects, its smooths, and their priors."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.errors import ModelError, in_rows
from cobnut.model.formulas.columns import Matrix, distant_centre
from cobnut.model.formulas.parts import GroupTerm, Parts, Smooth
from cobnut.model.formulas.priors import WIDTH, Priors, figure, normal
from cobnut.model.formulas.regression import Functions, resolver_for
from cobnut.model.languages.formula import name_of, terms_of
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import LEVEL_OF, parse_formulas
from cobnut.model.languages.writing import expression, quoted_name
from cobnut.model.resolve.variables import Factor, unwrapped, variable
from cobnut.support.text import printable


class Scale(NamedTuple):
    """The centre and the spread of an outcome, on the scale of a link."""

    centre: float
    spread: float


def _read(text: str) -> Node:
    return parse_formulas(f"y ~ {text}")[0][1]


class Writer:
    """`data` has just the columns that the formulas use, and `others` are the names of the rest."""

    def __init__(self, data: Dataset, others: list[str], priors: Priors, functions: Functions) -> None:
        self.data, self.others, self.priors, self.functions = data, others, priors, functions
        self.n_rows = max(map(data.length, data.names))
        self.definitions: list[str] = []
        self.prior_lines: list[str] = []
        self.cutpoint_reach = 1.0
        self._names: set[str] = set()

    def fresh(self, stem: str, is_for_users: bool = True) -> str:
        """A name that users look up gives way only to a column that the formula uses."""
        while stem in self._names or stem in self.data or (stem in self.others and not is_for_users):
            stem += "_"
        self._names.add(stem)
        return quoted_name(stem)

    def define(self, stem: str, right: str) -> str:
        self.definitions.append(f"{(name := self.fresh(stem, is_for_users=False))} <- {right}")
        return name

    def _evaluated(self, node: Node, data: Dataset | None = None) -> Matrix:
        r = resolver_for([node], self.data if data is None else data, self.functions, self.n_rows)
        term = r.term(node)
        values = np.asarray(r.emitter.value(term).checked().example)
        if not term.is_text and np.any(infinite := np.isinf(values)):
            rows = in_rows(infinite, self.data.source_rows(np.arange(self.n_rows)))
            raise ModelError(f"{node.span} is infinite{rows}.")
        return Matrix(values, [str(label) for axis in term.axes[1:] for label in axis.labels])

    def values(self, node: Node) -> np.ndarray:
        return np.broadcast_to(self._evaluated(node).values, self.n_rows)

    def is_factor(self, node: Node) -> bool:
        r = resolver_for([node], self.data, self.functions, self.n_rows)
        return isinstance(variable(r, name_of(node), unwrapped(node, self.functions)), Factor)

    def _coefficients(self, tag: str, right: str, scale: Scale, has_cutpoints: bool) -> str | None:
        """The population-level part. Cutpoints take the place of an intercept."""
        terms = terms_of(_read(right))
        is_centred, has_level = (
            terms.has_intercept and not has_cutpoints,
            terms.has_intercept or has_cutpoints,
        )
        if not (terms.terms or is_centred):
            return None
        whole = f"{right} + 1" if has_cutpoints and not terms.has_intercept else right
        design, lines = self._evaluated(_read(f"model.matrix(~ {whole})")), list[tuple[str, str]]()
        aliased = design.aliased()
        design = design.without(aliased) if aliased else design
        near, mixing, origin = self._near_zero(whole, design)
        if has_cutpoints:  # they must reach as far as the predictors are from zero
            design, near, mixing = design.without(["Intercept"]), near.without(["Intercept"]), mixing[1:, 1:]
            means = np.linalg.solve(mixing.T, design.values.mean(axis=0))
            self.cutpoint_reach = float(np.linalg.norm([1, *means / near.spreads(True)]))
        if without := ["Intercept"] * has_cutpoints + aliased:
            labels = ", ".join(expression(Node("text", label, _read(right).span)) for label in without)
            whole += f", without=c({labels})"
        if not design.labels:
            return None
        call = f"model.matrix(~ {whole})" + "  # the other columns determine these" * bool(aliased)
        x, b = self.define(f"X{tag}", call), self.fresh(f"b{tag}")
        # With no intercept, the coefficients also carry the outcome's level.
        reach, plus = WIDTH * (scale.spread if has_level else np.hypot(*scale)), list[str]()
        for k, (label, spread) in enumerate(zip(design.labels, near.spreads(has_level), strict=True)):
            is_intercept = is_centred and k == 0
            names = [f"b{tag}[{label}]", *[label] * (not tag), *[f"b{tag}"] * (not is_intercept)]
            given = self.priors.given(*names)
            others = [] if given or is_intercept else [j for j in np.flatnonzero(mixing[k]) if j != k]
            plus += [f"c({k + 1}, {j + 1}, {mixing[k, j]:.12g})" for j in others]
            where = "the means of the other columns" * (is_intercept and len(mixing) > 1) or origin * bool(
                others
            )
            prior = given or normal(scale.centre * is_intercept, reach / spread)
            lines.append((prior, f"  # {printable(label + f', at {where}' * bool(where))}"))
        lines += [(f"plus=rbind({', '.join(plus)})", "")] * bool(plus)
        self.prior_lines += [
            f"vector[ncol({x})]:{b} ~ coefficients({f'colMeans({x})' if is_centred else '0'},",
            *(
                f"    {code}{',' if k < len(lines) else ')'}{remark}"
                for k, (code, remark) in enumerate(lines, 1)
            ),
        ]
        return f"{x} %*% {b}"

    def _near_zero(self, right: str, design: Matrix) -> tuple[Matrix, np.ndarray, str]:
        """The design with distant predictors centred, its coefficients in terms of R's, and the centres.

        In year * f, the effect of f is that in the year 0, which no prior scaled to the data allows for.
        """
        terms, data, origin = terms_of(_read(right)), self.data, list[str]()
        near, mixing = design, np.eye(len(design.labels))
        uses = [{n for name in term for n in terms.variables[name].names()} for term in terms.terms]
        for name in (name for name in self.data.names if any(name in own for own in uses)):
            is_entangled = any(name in own for own, term in zip(uses, terms.terms, strict=True) if term[1:])
            if not (is_entangled or sum(name in own for own in uses) > 1):
                continue
            x = data.values(name)
            if x.dtype.kind not in "fiu" or x.ndim != 1 or not (centre := distant_centre(x)):
                continue
            moved = data.replacing({name: x - centre})
            with suppress(ModelError):  # such as the log of a number that is now negative
                other = self._evaluated(_read(f"model.matrix(~ {right})"), moved)
                other = other.without([label for label in other.labels if label not in design.labels])
                if (found := other.mixing_for(design)) is not None and np.any(found != mixing):
                    data, near, mixing, origin = moved, other, found, [*origin, f"{name}={centre:.15g}"]
        return near, mixing, " & ".join(origin)

    def _spread(self, kind: str, stem: str, scales: np.ndarray) -> tuple[str, str]:
        """The name and the prior of the sd of some effects, or of one for each of their columns."""
        widths = [figure(WIDTH * scale) for scale in scales]
        width = widths[0] if len(set(widths)) == 1 else f"c({', '.join(widths)})"
        default = f"student_t(3, 0, {width}) T[0, ]"
        return self.fresh(kind + stem), self.priors.given(kind + stem, kind) or default

    def steps(self, sd: str, stem: str = "") -> str:
        """The sd of the steps of an AR(1) series whose values have this one, and its correlation."""
        rho = self.fresh(f"ar{stem}")
        self.prior_lines.append(f"{rho} ~ {self.priors.given(f'ar{stem}', 'ar') or 'dunif(-1, 1)'}")
        return f"{sd} * sqrt(1 - {rho}^2), {rho}"

    def _series(self, stem: str, index: str, scale: Scale) -> str:
        r, (sd, prior) = self.fresh(f"r{stem}"), self._spread("sd", stem, np.array([scale.spread]))
        self.prior_lines += [f"{r}[{index}] ~ ar1(0, {self.steps(sd, stem)})", f"{sd} ~ {prior}"]
        return f"{r}[{index}]"

    def _group(self, tag: str, term: GroupTerm, scale: Scale) -> str:
        words, ids = ":".join(map(name_of, term.factors)), expression(term.factors[0])
        if term.factors[1:] or term.factors[0].kind != "name":
            ids = self.define(words, f"interaction({', '.join(map(expression, term.factors))})")
        stem, call = f"{tag}_{words}", f"model.matrix(~ {expression(term.effects)})"
        if term.time:
            return self._series(f"{stem}_{name_of(term.time)}", f"{ids}, {expression(term.time)}", scale)
        design, r = self._evaluated(_read(call)), self.fresh(f"r{stem}")
        if term.is_correlated and (origin := design.origin()):
            call = f"{call[:-1]}, origin=c({', '.join(origin)}))"
            design = self._evaluated(_read(call))
        sd, prior = self._spread("sd", stem, scale.spread / design.spreads(is_centred=False))
        if design.labels == ["Intercept"]:
            self.prior_lines += [f"{r}[{ids}] ~ dnorm(0, {sd})", f"{sd} ~ {prior}"]
            return f"{r}[{ids}]"
        z = self.define(f"Z{stem}", call)
        family, lines = f"dnorm(0, {sd})", [f"vector[ncol({z})]:{sd} ~ {prior}"]
        if term.is_correlated and design.labels[1:]:
            cor = self.fresh(f"cor{stem}")
            family = f"multi_normal(0, {cor}, {sd})"
            lines.append(
                f"corr_matrix[ncol({z})]:{cor} ~ {self.priors.given(f'cor{stem}', 'cor') or 'lkj(2)'}"
            )
        self.prior_lines += [f"vector[ncol({z})]:{r}[{ids}] ~ {family}", *lines]
        return f"sum({z}[i, ] * {r}[{ids}, ])"

    def _smooth(self, tag: str, term: Smooth, scale: Scale) -> str:
        """What a straight line leaves. The line itself is among the population-level terms."""
        stem = "_".join([tag, *map(name_of, filter(None, (term.x, term.by)))])
        size = f", k={expression(term.size)}" if term.size else ""
        basis, name = self.define(f"S{stem}", f"wiggles({expression(term.x)}{size})"), self.fresh(f"s{stem}")
        by = expression(term.by, LEVEL_OF["%*%"]) if term.by else ""
        is_by_level = term.by is not None and self.is_factor(term.by)
        weight = np.sqrt(np.mean(self.values(term.by) ** 2)) if term.by and not is_by_level else 1.0
        sd, prior = self._spread("sds", stem, np.array([scale.spread / weight]))
        index = f"[{by}]" * is_by_level
        self.prior_lines += [f"vector[ncol({basis})]:{name}{index} ~ dnorm(0, {sd})", f"{sd} ~ {prior}"]
        return (
            f"sum({basis}[i, ] * {name}[{by}, ])"
            if is_by_level
            else f"{by} .* " * bool(by) + f"{basis} %*% {name}"
        )

    def linear_model(self, tag: str, parts: Parts, scale: Scale, has_cutpoints: bool = False) -> str:
        """Its right side. `tag` tells the names of its parameters from those of another."""
        slopes = (":".join(expression(x, LEVEL_OF["^"]) for x in (s.x, s.by) if x) for s in parts.smooths)
        offset = sum((self.values(node).mean() for node in parts.offsets), 0.0)
        scale = Scale(scale.centre - offset, scale.spread)
        terms = [self._coefficients(tag, " + ".join([parts.fixed, *slopes]), scale, has_cutpoints)]
        terms += [self._smooth(tag, term, scale) for term in parts.smooths]
        terms += [self._group(tag, term, scale) for term in parts.groups]
        terms += [expression(node, LEVEL_OF["*"]) for node in parts.offsets]
        return " + ".join(filter(None, terms)) or "0"
