"""Whether simulated outcomes can stand in for the observed ones, as calibration needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from cobnut.model.errors import ModelError
from cobnut.model.prediction import why_not_simulated
from cobnut.model.syntax import Statement

if TYPE_CHECKING:
    from cobnut.model.model import Model


def _has_flags(line: Statement) -> bool:
    return any(
        node.is_call("censored") and {"left", "right"} & {*node.keywords} for node in line.right.walk()
    )


def _leaves_rows_out(model: Model, line: Statement) -> bool:
    column = model.data[model.graph.survey.columns[line.names[0]]]
    return bool(model.outcomes[",".join(line.names)].size != column.size * len(line.names))


# Lines whose draws cannot stand in for the data. The ranks would then condemn a sound method.
_UNFIT_OUTCOMES: dict[str, Callable[[Model, Statement], object]] = {
    "it cannot be simulated": lambda model, line: why_not_simulated(model.graph, line),
    "its outcome is not a whole column; make it one": lambda model, line: (
        not line.is_plain or not model.graph.survey.columns.keys() >= {*line.names}
    ),
    "its distribution depends on its own outcome": lambda model, line: (
        model.graph.survey.reads(line.right) & {*line.names}
    ),
    "its flags describe only the observed values; censor by limits": lambda _, line: _has_flags(line),
    "some rows of its outcome are missing or have no line; drop them": _leaves_rows_out,
}


def replicable_outcomes(model: Model) -> set[str]:
    survey = model.graph.survey
    observed = {name for line in survey.observations for name in line.names}
    for reason, applies in _UNFIT_OUTCOMES.items():
        for line in survey.observations:
            if applies(model, line):
                raise ModelError(f"calibrate cannot use this line, because {reason}.", line.span)
    for line in survey.priors.values():
        if survey.reads(line.right) & observed:
            raise ModelError("calibrate cannot use this prior, because it depends on an outcome.", line.span)
    return observed
