"""Whether simulated outcomes can stand in for the observed ones, as calibration needs."""

from collections.abc import Callable, Sequence

from cobnut.model.emit.likelihood import Observed
from cobnut.model.errors import ModelError
from cobnut.model.prediction.simulation import why_not_simulated
from cobnut.model.tree.lines import Line, Tree
from cobnut.model.tree.terms import Family, columns_in

# Lines whose draws cannot stand in for the data. The ranks would then condemn a sound method.
_UNFIT_OUTCOMES: dict[str, Callable[[Tree, Line, Observed], object]] = {
    "it cannot be simulated": lambda tree, line, _: why_not_simulated(line),
    "its outcome is not a whole column; make it one": lambda tree, line, _: (
        not line.statement.is_plain or not tree.columns.keys() >= {*line.statement.names}
    ),
    "its distribution depends on its own outcome": lambda tree, line, _: any(
        column.name in line.statement.names for column in columns_in(line.density)
    ),
    "its flags describe only the observed values; censor by limits": lambda tree, line, _: any(
        given.role == "flag"
        for term in line.density.walk()
        if isinstance(term, Family)
        for given in term.arguments
    ),
    "weights make its likelihood differ from how it is drawn": lambda tree, line, _: any(
        isinstance(term, Family) and term.name == "weighted" for term in line.density.walk()
    ),
    "some rows of its outcome are missing or have no line; drop them": lambda tree, line, observed: (
        not observed.is_complete
    ),
}


def replicable_outcomes(tree: Tree, observed: Sequence[Observed]) -> set[str]:
    for reason, applies in _UNFIT_OUTCOMES.items():
        for outcome, values in zip(tree.outcomes, observed, strict=True):
            for line in outcome.lines:
                if applies(tree, line, values):
                    raise ModelError(
                        f"calibrate cannot use this line, because {reason}.", line.statement.span
                    )
    names = {name for outcome in tree.outcomes for name in outcome.columns}
    for prior in tree.priors:
        if prior.family and any(column.name in names for column in columns_in(prior.family)):
            reason = "calibrate cannot use this prior, because it depends on an outcome."
            raise ModelError(reason, prior.statement.span)
    return names
