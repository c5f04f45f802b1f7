"""From statements and data to a model's tree."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.emit.emitter import Emitter
from cobnut.model.errors import ModelError, in_rows
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.resolve import arguments, outcomes, slips
from cobnut.model.resolve.builtins import INVERSE_LINKS
from cobnut.model.resolve.names import SPECIAL, Names
from cobnut.model.resolve.recursions import without_recursions
from cobnut.model.resolve.resolver import Resolver
from cobnut.model.tree.axes import Kind
from cobnut.model.tree.lines import Tree
from cobnut.model.tree.terms import Coded
from cobnut.support.text import abridged, did_you_mean


def _find_rows(r: Resolver) -> None:
    for statement in r.names.observations:
        for target in statement.targets:
            if target.value in r.names.columns:
                is_labels = (
                    not statement.right.is_call(*SPECIAL) and statement.is_plain and r.categories(statement)
                )
                axes = r.column(target, as_ids=bool(is_labels)).axes
                if outcomes.has_rows(statement, len(axes)):
                    r.has_rows(axes[0])


def _find_missing_values(r: Resolver) -> None:
    """They are parameters only where something needs them: another line, or the rest of a joint value."""
    names, wanted = r.names, dict(r.names.merged)
    for statement in names.observations:
        if statement.is_plain and not (statement.condition or statement.right.is_call(*SPECIAL)):
            is_joint = any(role == "mean" for _, role, _ in arguments.arguments_of(statement.right))
            wanted = {n: f"{n}_impute" for n in statement.names if is_joint or names.is_needed(n)} | wanted
    for name, parameter in wanted.items():
        if name in names.columns:
            column = r.column(Node("name", name, names.statements[0].span))
            if not column.is_text and np.isnan(r.emitter.value(column).example).any():
                if parameter in names.priors or parameter in names.definitions:
                    raise ModelError(f"The name {parameter!r} is needed for the missing values of {name}.")
                r.imputed[parameter] = name


def settle_rows(r: Resolver, tree: Tree) -> None:
    """What no line ties to the rows, or to anything else, is a column if it is as long as an outcome."""
    loose = [axes[0] for axes in r.axes.values() if axes]
    loose = [axis for axis in loose if not axis.is_pinned and not any(m.is_looked_up for m in axis.members)]
    for helper in r.helpers:
        takes_rows = any(r.may_be_rows(axis) for part in helper.parts for axis in part.axes)
        if takes_rows and not any(axis.kind is Kind.ROWS for axis in helper.axes):
            loose += [axis for axis in helper.axes if r.may_be_rows(axis) and not axis.is_pinned][:1]
    for axis in loose:
        if axis.kind is Kind.DATA and r.may_be_rows(axis):
            axis.join(next(rows for rows in r.rows if rows.length == axis.length))
    tree.columns, tree.looked_up = r.names.columns, r.data.looked_up
    tree.axes = {name: r.axes[column] for name, column in tree.columns.items() if column in r.axes}


def _notes(r: Resolver, tree: Tree) -> list[str]:
    notes = []
    for parameter, name in r.imputed.items():
        holes = np.isnan(r.data.values(r.names.columns[name]))
        count = (
            f"{holes.sum()} missing values of {name} are"
            if holes.sum() > 1
            else f"1 missing value of {name} is"
        )
        notes.append(f"{count} imputed as {parameter},{in_rows(holes)}.")
    for outcome in tree.outcomes:
        if isinstance(value := outcome.value, Coded):
            numbered = (f"{k} = {label!r}" for k, label in enumerate(value.labels, value.first))
            notes.append(f"The categories of {outcome.name} are numbered {abridged(numbered)}.")
    flat = [name for name, statement in r.names.priors.items() if statement not in r.names.statements]
    return [*notes, f"With no ~ line, {abridged(flat)} has a flat prior."] if flat else notes


def resolve(
    statements: Sequence[Statement],
    data: Dataset,
    functions: Mapping[str, Callable[..., object]],
    start: Mapping[str, np.ndarray],
    constraints: Mapping[str, str],
) -> tuple[Tree, Emitter]:
    """The tree, and the emitter that has read its data."""
    names, tree = Names(without_recursions(statements, data), data, start.keys()), Tree()
    doubts = [*slips.check_loose_names(names), *slips.tiny_priors(names), *slips.check_precisions(names)]
    r = Resolver(names, functions, start, constraints)
    _find_rows(r)
    _find_missing_values(r)
    known = [*names.priors, *r.imputed]
    for argument, given in {"start": start.keys(), "constraints": constraints.keys()}.items():
        for name in given - set(known):
            raise ModelError(f"{argument} has {name!r}, which is not a parameter.{did_you_mean(name, known)}")
    for name, statement in names.priors.items():
        r.term(Node("name", name, statement.span))
    tree.outcomes = [outcomes.outcome(r, lines) for lines in r.lines_about.values()]
    defined = {name: r.term(statement.targets[0]) for name, statement in names.definitions.items()}
    for prior in r.priors:
        prior.custom = r.custom(prior.statement.right) if prior.statement.right.is_call("custom") else None
    if not r.priors:
        raise ModelError("The model has no parameters.", names.statements[0].span)
    settle_rows(r, tree)
    tree.definitions = {name: term for name, term in defined.items() if not term.is_text}
    for name, statement in names.definitions.items():
        is_inverse = statement.right.is_call(*INVERSE_LINKS) and statement.right.value not in functions
        if name in tree.definitions and (statement.link or is_inverse):
            tree.on_link_scale[name] = r.term(
                statement.right if statement.link else statement.right.children[0]
            )
    tree.saved = [name for name in tree.definitions if names.definitions[name].saved]
    tree.priors, tree.imputed = r.priors, set(r.imputed)
    written = [name for statement in names.statements for name in statement.names if name in names.priors]
    tree.order = list(dict.fromkeys([*written, *(name for prior in r.priors for name in prior.names)]))
    tree.doubts = list(dict.fromkeys(doubts + r.doubts))
    tree.notes = _notes(r, tree) + tree.doubts
    tree.scaled = {name for name in names.priors if names.is_scaled(name)}
    return tree, r.emitter
