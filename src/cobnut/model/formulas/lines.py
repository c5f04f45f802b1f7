"""From formulas, a family and data to the `~` lines that they stand for."""

from collections.abc import Mapping, Sequence

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.data.readings import Column
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, at_line
from cobnut.model.formulas.families import EXTRAS, KINDS, LINKS, chosen
from cobnut.model.formulas.learning import learnt_from
from cobnut.model.formulas.linear_models import Scale, Writer
from cobnut.model.formulas.parts import Parts, parts_of
from cobnut.model.formulas.priors import WIDTH, Priors, figure, normal
from cobnut.model.formulas.regression import Functions, columns_named
from cobnut.model.formulas.response import Response, response_of
from cobnut.model.formulas.spellings import plainly
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import LEVEL_OF, parse_formulas
from cobnut.model.languages.writing import expression
from cobnut.support.text import abridged, listing, printable
from cobnut.target.variables import Label

# brms's codes for censoring.
_SIDES: dict[str, tuple[Label, ...]] = {"right": (1, "right"), "left": (-1, "left"), "": (0, "none")}


def _complete_rows(table: Dataset, used: Sequence[str]) -> tuple[Dataset, int]:
    """Those columns alone, without the rows that have a gap in any; and how many such rows there are."""
    with at_line(None):
        gaps, n_rows = table.gaps(used), max(map(table.length, used))
        for name in used:
            table.values(name)
    if len(gaps) == n_rows:
        raise ModelError("There is no row without a missing value.")
    data = table.kept()
    data.is_frame = True
    return data.taking(np.delete(np.arange(n_rows), gaps)) if len(gaps) else Dataset(data), len(gaps)


def _without_unused_levels(data: Dataset, name: str) -> Dataset:
    """As in R. A category that never comes up has no finite estimate."""
    present = set(distinct(ids := data.ids(name)))
    order = tuple(label for label in data.order(name) if label in present)
    return data if len(order) == len(data.order(name)) else data.replacing({name: Column(ids, order=order)})


def _as_counts(writer: Writer, response: Response) -> Response:
    """R's binomial takes shares, with the trials as their weights."""
    shares, weights = writer.values(response.outcome), response.additions.get("weights")
    if shares.dtype.kind == "U" or writer.is_factor(response.outcome) or np.isin(shares, (0, 1)).all():
        return response
    counts = shares * writer.values(weights) if weights else np.nan
    if weights is None or shares.max() > 1 or not np.allclose(counts, np.round(counts), rtol=0, atol=1e-3):
        raise ModelError(
            f"{response.outcome.span} has other values than 0 and 1, so binomial needs its trials.",
            response.outcome.span,
            "Write k | trials(n) ~ ..., or cbind(k, n - k) ~ ..., where k is the count of successes.",
        )
    product = Node("chain", ("*",), weights.span, (response.outcome, weights))
    additions = {"trials" if key == "weights" else key: node for key, node in response.additions.items()}
    return response._replace(outcome=Node("call", "round", weights.span, (product,)), additions=additions)


class _Outcome:
    """The outcome's own line, and the linear models that it needs."""

    def __init__(self, writer: Writer, response: Response, family: str, link: str) -> None:
        if family == "binomial" and "trials" not in response.additions:
            response = _as_counts(writer, response)
        self.writer, self.response, self.link = writer, response, link
        self.node, self.values = response.outcome, writer.values(response.outcome)
        has_trials = "trials" in response.additions
        self.family = "bernoulli" if family == "binomial" and not has_trials else family
        self.kind = KINDS[self.family]
        if has_trials != ("{trials}" in self.kind.right):
            advice = "" if has_trials else "Write y | trials(n) ~ ..., or cbind(y, n - y) ~ ..."
            raise ModelError(
                f"{family} {'has no' if has_trials else 'needs'} trials.", self.node.span, advice
            )
        if "se" in response.additions and self.kind.right.count("{sigma}") != (not self.kind.is_of_logs):
            raise ModelError("se() goes with gaussian or student.", response.additions["se"].span)
        if self.values.dtype.kind == "U" and self.family not in ("bernoulli", "cumulative", "categorical"):
            advice = "For categories, give family='bernoulli', 'cumulative' or 'categorical'."
            raise ModelError(f"{self.node.span} is text, and {family} is of numbers.", self.node.span, advice)

    def categories(self) -> list[Label]:
        column = self.node.value if self.node.kind == "name" else ""
        ids = self.writer.data.ids(column) if column else self.values
        return list(dict.fromkeys([*(self.writer.data.order(column) if column else []), *distinct(ids)]))

    def left(self) -> str:
        text = expression(self.node)
        if self.family == "bernoulli" and self.writer.is_factor(self.node) and self.categories() != [0, 1]:
            present = set(distinct(self.values))
            if (
                len(levels := [x for x in self.categories() if x in present or len(self.categories()) == 2])
                != 2
            ):
                raise ModelError(
                    f"{text} must have two values, not {abridged(map(repr, levels))}.", self.node.span
                )
            success = Node("text" if isinstance(levels[1], str) else "number", levels[1], self.node.span)
            text = f"{text} == {expression(success)}"
        elif self.family in ("cumulative", "categorical") and not self.writer.is_factor(self.node):
            text = f"factor({text})"
        node = parse_formulas(f"{text} ~ 1")[0][0]
        is_plain = node.kind == "name" or (
            node.kind == "call" and [x.kind for x in node.children] == ["name"]
        )
        return text if is_plain else self.writer.define("response", text)

    def scale(self) -> Scale:
        """Of the outcome itself, or for a family of logs, of those."""
        if self.values.dtype.kind == "U":
            return Scale(0.5, 0.5)
        trials = self.response.additions.get("trials")
        y = self.values / np.maximum(self.writer.values(trials), 1) if trials else self.values
        y = y[y > 0] if self.kind.is_of_logs or self.family.startswith("hurdle") else y
        y = np.log(y) if self.kind.is_of_logs else y
        return Scale(float(y.mean()), float(y.std() or abs(y.mean()) or 1)) if len(y) else Scale(1.0, 1.0)

    def _define(self, name: str, link: str, right: str) -> str:
        own = self.writer.fresh(name)
        self.writer.definitions.append(f"{LINKS[link].left.format(own)} <- {right}")
        return own

    def _mean(self, parts: Parts) -> dict[str, str]:
        writer, (mean, sd) = self.writer, self.scale()
        scale = Scale(*LINKS[self.link].typical(mean or sd * (self.link != "identity"), sd))
        if self.family == "categorical":  # each but the first has a linear model, against the first
            tags = [f"_{label}" for label in self.categories()[1:]]
            return {
                "mu": ", ".join(
                    self._define(f"mu{t}", "identity", writer.linear_model(t, parts, scale)) for t in tags
                )
            }
        if self.family != "cumulative":
            return {"mu": self._define("mu", self.link, writer.linear_model("", parts, scale))}
        mu, cuts = (
            self._define("mu", "identity", writer.linear_model("", parts, scale, True)),
            writer.fresh("cutpoints"),
        )
        prior = writer.priors.given("cutpoints", "Intercept") or normal(0, WIDTH * writer.cutpoint_reach)
        writer.prior_lines.append(f"{cuts} ~ {prior}")
        return {"mu": mu, "cutpoints": cuts}

    def _extra(self, name: str, parts: Parts | None) -> str:
        writer, extra, sd = self.writer, EXTRAS[name], self.scale().spread
        if parts is not None:
            scale = Scale(*LINKS[extra.link].typical(extra.typical or sd, 1.0))
            return self._define(name, extra.link, writer.linear_model(f"_{name}", parts, scale))
        own = writer.fresh(name)
        writer.prior_lines.append(
            f"{own} ~ {writer.priors.given(name) or extra.prior.format(sd=figure(WIDTH * sd))}"
        )
        return own

    def _censored(self, right: str, codes: Node) -> str:
        present, text = distinct(self.writer.values(codes)), expression(codes, LEVEL_OF["+"])
        if unknown := [code for code in present if not any(code in own for own in _SIDES.values())]:
            advice = "Its codes are 0 or 'none', 1 or 'right', and -1 or 'left'."
            raise ModelError(f"{codes.span} has {unknown[0]!r}.", codes.span, advice)
        flags = [
            f", {side}={text} == {code!r}"
            for side, own in _SIDES.items()
            for code in present
            if side and code in own
        ]
        return f"censored({right}{''.join(flags)})" if flags else right

    def line(self, parts: Parts, extras: Mapping[str, Parts]) -> str:
        additions, left = self.response.additions, self.left()
        names = [
            x for x in self.kind.extras if x != "sigma" or "se" not in additions or self.response.keeps_sigma
        ]
        for name in extras.keys() - set(names):
            advice = f"It can have one for {listing(names)}." if names else ""
            raise ModelError(f"{self.family} has no {name!r} to give a formula to.", advice=advice)
        places = self._mean(parts) | {name: self._extra(name, extras.get(name)) for name in names}
        if se := additions.get("se"):
            known = expression(se, len(LEVEL_OF))
            places["sigma"] = f"sqrt({known}^2 + {places['sigma']}^2)" if "sigma" in places else known
        if serial := next((each.serial for each in (parts, *extras.values()) if each.serial), ()):
            if self.family != "gaussian" or additions or not parts.serial:
                advice = "For a series of effects, write ar1(0 + time | group)."
                raise ModelError("ar() is for the mean of a plain gaussian outcome.", serial[0].span, advice)
            steps = self.writer.steps(places["sigma"])
            where = "".join(
                f", {key}={expression(x)}" for key, x in zip(("time", "series"), serial, strict=False)
            )
            return f"{left} ~ serial_normal({places['mu']}, {steps}{where})"
        trials = expression(additions.get("trials", self.node))
        right = self.kind.right.format(**places, trials=trials, link=self.link.replace("logit", "logistic"))
        if ends := [
            f", {end}={expression(additions[end])}" for end in ("lower", "upper") if end in additions
        ]:
            right = f"truncated({right}{''.join(ends)})"
        right = self._censored(right, additions["cens"]) if "cens" in additions else right
        return f"{left} ~ " + (
            f"weighted({right}, {expression(additions['weights'])})" if "weights" in additions else right
        )


def lines_for(
    text: str,
    table: Dataset,
    family: object,
    link: str | None,
    priors: Mapping[str, str],
    functions: Functions,
) -> tuple[str, Dataset]:
    """The lines, and the rows and columns that they are about."""
    (left, right), *further = parse_formulas(text)
    sides = {"mu": right}
    for side, own in further:
        if side.kind != "name" or sides.setdefault(side.value, own) is not own:
            raise ModelError(
                "Each further formula is for another parameter of the family, as in sigma ~ x.", side.span
            )
    name, link = chosen(family, link, sides)
    if name.startswith("hurdle") and "hu" not in sides:  # glmmTMB's name for it
        sides = {"hu" if key == "zi" else key: node for key, node in sides.items()}
    nodes = [plainly(node, table.names, functions) for node in (left, *sides.values())]
    named, outcome = left.names() | {side.value for side, _ in further}, response_of(nodes[0]).outcome
    others = [column for column in table.names if column not in named and table.shape(column)]
    for node in nodes[1:]:
        parts_of(node, others)  # a term that is written wrongly is named before any column in it
    used, has_dot = columns_named(nodes, table), any("." in node.names() for node in nodes[1:])
    if not outcome.names() & {*used} or not any(map(table.length, used)):
        raise ModelError("The left side must be a column of the data.", outcome.span)
    data, n_dropped = _complete_rows(table, list(dict.fromkeys([*used, *others * has_dot])))
    if n_dropped:
        nodes = [learnt_from(node, table, data, functions) for node in nodes]
    if name in ("cumulative", "categorical") and outcome.kind == "name":
        data = _without_unused_levels(data, outcome.value)
    parts = {key: parts_of(node, others) for key, node in zip(sides, nodes[1:], strict=True)}
    writer = Writer(data, table.names, Priors(priors), functions)
    first = _Outcome(writer, response_of(nodes[0]), name, link).line(parts.pop("mu"), parts)
    writer.priors.check_all_are_used()
    remarks = [f"# {printable(' '.join(text.split()))}"]
    remarks += [f"# Rows left out for missing values: {n_dropped:,}"] * bool(n_dropped)
    return "\n".join([*remarks, first, *writer.definitions, *writer.prior_lines]), data
