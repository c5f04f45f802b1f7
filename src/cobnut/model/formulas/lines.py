"""From formulas, a family and data to the `~` lines that they stand for."""

from collections.abc import Mapping, Sequence

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, at_line
from cobnut.model.formulas.families import EXTRAS, KINDS, LINKS, OTHER_NAMES, Kind
from cobnut.model.formulas.linear_models import Scale, Writer
from cobnut.model.formulas.parts import Parts, parts_of
from cobnut.model.formulas.priors import WIDTH, Priors, figure, normal
from cobnut.model.formulas.regression import Functions, columns_named
from cobnut.model.formulas.response import Response, response_of
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import LEVEL_OF, parse_formulas
from cobnut.model.languages.writing import expression
from cobnut.support.text import abridged, did_you_mean, listing, printable
from cobnut.target.variables import Label

# brms's codes for censoring.
_SIDES: dict[str, tuple[Label, ...]] = {"right": (1, "right"), "left": (-1, "left"), "": (0, "none")}


def _kind(family: object, link: str | None) -> tuple[str, Kind, str]:
    name = OTHER_NAMES.get(family, family) if isinstance(family, str) else ""
    if name not in KINDS:
        advice = did_you_mean(name, KINDS) or f"The families are {', '.join(KINDS)}."
        raise ModelError(f"There is no family {family!r}.", advice=advice)
    if link not in (None, *KINDS[name].links):
        raise ModelError(f"{name} has no link {link!r}.", advice=f"It has {listing(KINDS[name].links)}.")
    return name, KINDS[name], link or KINDS[name].links[0]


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


class _Outcome:
    """The outcome's own line, and the linear models that it needs."""

    def __init__(self, writer: Writer, response: Response, family: str, link: str) -> None:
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
        right = self.kind.right.format(**places, trials=expression(additions.get("trials", self.node)))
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
    name, _, link = _kind(family, link)
    (left, right), *further = parse_formulas(text)
    response, named = (
        response_of(left),
        {x for each in (left, *(side for side, _ in further)) for x in each.names()},
    )
    others = [column for column in table.names if column not in named and table.shape(column)]
    extras: dict[str, Parts] = {}
    for side, own in further:
        if side.kind != "name" or side.value in extras:
            raise ModelError(
                "Each further formula is for another parameter of the family, as in sigma ~ x.", side.span
            )
        extras[side.value] = parts_of(own, others)
    has_dot = any("." in each.names() for each in (right, *(own for _, own in further)))
    used = columns_named([left, right, *(own for _, own in further)], table)
    if not response.outcome.names() & {*used} or not any(map(table.length, used)):
        raise ModelError("The left side must be a column of the data.", response.outcome.span)
    data, n_dropped = _complete_rows(table, list(dict.fromkeys([*used, *others * has_dot])))
    writer = Writer(data, table.names, Priors(priors), functions)
    first = _Outcome(writer, response, name, link).line(parts_of(right, others), extras)
    writer.priors.check_all_are_used()
    remarks = [f"# {printable(' '.join(text.split()))}"]
    remarks += [f"# Rows left out for missing values: {n_dropped:,}"] * bool(n_dropped)
    return "\n".join([*remarks, first, *writer.definitions, *writer.prior_lines]), data
