"""All of a model's lines as Python, on the data that it is fitted to."""

import copy
from typing import NamedTuple

import numpy as np

from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.likelihood import observe
from cobnut.model.emit.parameters import log_prior
from cobnut.model.emit.products import has_crossed_groups
from cobnut.model.emit.script import Expr
from cobnut.model.languages.syntax import Statement
from cobnut.model.tree.lines import Tree


class DensityTerm(NamedTuple):
    statement: Statement
    log_density: Expr
    rows: np.ndarray | None  # of the data, for an outcome


class Emitted:
    def __init__(self, tree: Tree, emitter: Emitter) -> None:
        self.tree, self.emitter = tree, emitter
        emitter.are_rows_apart = emitter.are_rows_apart or has_crossed_groups(tree, emitter)
        for prior in tree.priors:
            emitter.value(prior.members[0].term)
        self.observed = [observe(emitter, outcome) for outcome in tree.outcomes]
        defined = {name: emitter.value(term) for name, term in tree.definitions.items()}
        self.saved = {name: defined[name].checked() for name in tree.saved}
        self.prior_terms: dict[str, Expr] = {}
        self.terms: list[DensityTerm] = []
        for block in emitter.blocks:
            if term := log_prior(emitter, block):
                self.prior_terms[block.names[0]] = term
                self.terms.append(DensityTerm(block.prior.statement, term, None))
        lines = [line for outcome in self.observed for line in outcome.terms]
        self.likelihood_terms = [share.log_density for _, share in lines]
        self.terms += [DensityTerm(statement, *share) for statement, share in lines]

    def without_outcomes(self) -> "Emitted":
        priors, placed = copy.copy(self), self.emitter.placed
        priors.observed, priors.likelihood_terms, priors.terms = [], [], self.terms[: len(self.prior_terms)]
        priors.emitter = copy.copy(self.emitter)
        priors.emitter.placed = {
            name: each._replace(transform=each.prior_range) for name, each in placed.items()
        }
        return priors
