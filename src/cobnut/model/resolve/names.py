"""What each name in a model is, and how it is used. This needs the names of the columns but no values."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from cobnut.data.dataset import Dataset
from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node, Span, Statement
from cobnut.model.resolve import arguments
from cobnut.support.text import abridged, did_you_mean

CONSTANTS = {
    "pi": 3.141592653589793,
    "Inf": float("inf"),
    "TRUE": 1.0,
    "FALSE": 0.0,
    "True": 1.0,
    "False": 0.0,
}
# Right sides of ~ that are not distributions.
SPECIAL = ("custom", "flat", "dflat")
# The arguments of functions that are variances, scales or rates.
_POSITIVE_IN = {"compose_noncentered": (0,), "cov_GPL1": (1, 2, 3), "cov_GPL2": (1, 2, 3)}


def _one_by_one(statement: Statement) -> list[Statement]:
    """`c(a, b) ~ dnorm(0, 1)` is a line for each name. A joint distribution keeps them together."""
    count, right = len(statement.targets), statement.right
    if count == 1:
        return [statement]
    if not statement.is_random:
        raise ModelError("Only a ~ line can have several names on its left.", statement.span)
    if right.kind == "call" and arguments.event_rank(right) == 1:
        return [statement]

    def member(node: Node, k: int) -> Node:
        if node.is_call("c") and len(node.children) == count:
            return node.children[k]
        if node.is_call(*FAMILIES):
            return Node(
                "call", node.value, node.span, tuple(member(c, k) for c in node.children), node.keywords
            )
        return node

    if right.is_call("custom"):  # its terms count once
        flat = Node("call", "flat", right.span)
        return [
            statement._replace(targets=(t,), right=flat if k else right)
            for k, t in enumerate(statement.targets)
        ]
    return [statement._replace(targets=(t,), right=member(right, k)) for k, t in enumerate(statement.targets)]


class Names:
    def __init__(self, statements: Sequence[Statement], table: Dataset, started: Collection[str]) -> None:
        self.table = table
        self.statements = [single for statement in statements for single in _one_by_one(statement)]
        self.nodes = [node for s in self.statements for root in s.expressions() for node in root.walk()]
        self.mentions: dict[str, Node] = {}
        for node in self.nodes:
            if node.kind == "name" and not (is_contrast(node.value) and node.value not in table):
                self.mentions.setdefault(node.value, node)
        self.definitions: dict[str, Statement] = {}
        self.priors: dict[str, Statement] = {}
        self.observations: list[Statement] = []
        # Each name that stands for data -> its column.
        self.columns: dict[str, str] = {}
        # Each column with missing values that merge_missing fills -> the name of those values.
        self.merged = {
            node.children[0].value: node.children[1].value
            for node in self.nodes
            if node.is_call("merge_missing") and [child.kind for child in node.children] == ["name", "name"]
        }
        self._random = {name: s for s in self.statements if s.is_random for name in s.names}
        self._by_row: set[Span] = set()
        for statement in self.statements:
            self._check_left_side(statement)
        self._sort_statements()
        self._find_columns(started)
        self.statements = [self._without_row_index(statement) for statement in self.statements]
        for statement in self.observations:
            if not all(i.is_range or i.kind in ("number", "blank") for i in statement.indices):
                raise clash(statement)
        self._check_outcomes_are_not_parameters()
        if self._random:
            self._check_outcomes_are_spelt_right()
        self.indexings = self._find_indexings()
        self.roles = self._find_roles()
        # Each name -> where it is an argument of a distribution.
        self.uses: dict[str, list[tuple[Statement, Node, str]]] = defaultdict(list)
        for statement, call, role, node in self.distributions():
            if node.kind == "name":
                self.uses[node.value].append((statement, call, role))
        self.products = [
            node
            for node in self.nodes
            if node.is_call("compose_noncentered") or (node.kind == "chain" and node.value[0] == "%*%")
        ]

    def _check_left_side(self, statement: Statement) -> None:
        name = statement.names[0]
        is_outcome = statement.is_random and not statement.declared and bool(self.table.alike(name))
        is_by_cell = len(statement.indices) > 1 and all(index.kind == "name" for index in statement.indices)
        if is_outcome and is_by_cell and name in self.table and len(self.table.shape(name)) > 1:
            raise ModelError(
                f"A line is about all the cells of {name} at once, so it takes no loop's indices.",
                statement.indices[0].span,
                f"Write {name} ~ ..., with a matrix such as outer(a, x) for its mean. Or give the data "
                "a row for each cell, with columns of ids, as in a[id].",
            )
        for index in statement.indices:
            if index.kind == "prefix" and index.value == "-":
                raise ModelError(
                    "A negative index does not leave an element out, as it does in R.",
                    index.span,
                    f"For all rows but the first, write {name}[2:length({name})].",
                )
            if is_outcome or statement.declared:
                continue
            if index.kind in ("number", "text"):
                whole = f"Give it a size, and vectors as arguments: vector[2]:{name} ~ dnorm(c(0, 5), 1)."
                fixed = f"To fix one element, join it to the free ones: {name} <- c(0, {name}_free)."
                reason = "A line is about a whole array, not one element of it."
                raise ModelError(reason, index.span, whole if statement.is_random else fixed)
            if index.is_range and index.children[0].value != 1:
                raise ModelError(
                    f"A line is about the whole of {name}, not a stretch of it.",
                    index.span,
                    f"For a random walk, write {name}[2:N] ~ dnorm({name}[1:(N - 1)], sd).",
                )

    def _sort_statements(self) -> None:
        for statement in self.statements:
            if not statement.is_random:
                _add_once(self.definitions, statement.targets[0], statement, "is defined")
        for statement in self.statements:
            if statement.is_random:
                observed = [self._is_observed(target, statement) for target in statement.targets]
                if all(observed):
                    self.observations.append(statement)
                elif any(observed) or statement.condition or statement.link:
                    target = statement.targets[observed.index(False)]
                    raise ModelError(
                        f"{target.value!r} must be a column of the data, to stand on the left of this line.",
                        target.span,
                        did_you_mean(target.value, self.table.names),
                    )
                else:
                    for target in statement.targets:
                        _add_once(self.priors, target, statement, "has a prior")

    def _is_observed(self, target: Node, statement: Statement) -> bool:
        name = target.value
        if name in self.definitions:
            return True
        column = name if name in self.table else None
        if column is None and self._looks_like_an_outcome(name, statement):
            column = alike(self.table, name, target.span)
        if column is not None:
            self.columns[name] = column
        return column is not None

    def _looks_like_an_outcome(self, name: str, statement: Statement) -> bool:
        if statement.condition or statement.link:
            return True
        if statement.declared or any(index.names() != {"i"} for index in statement.indices):
            return False
        reads = self.reads(statement.right)
        if not self.is_used(name):
            return bool(reads)
        is_indexed = any(node.kind == "index" and node.children[0].value == name for node in self.nodes)
        unexplained = reads - self._random.keys() - self.definitions.keys() - CONSTANTS.keys()
        return not is_indexed and bool(unexplained) and bool(reads & self._random.keys())

    def is_used(self, name: str) -> bool:
        """Whether a line other than its own reads this name."""
        return name in self.mentions and any(
            name in root.names() for s in self.statements if name not in s.names for root in s.expressions()
        )

    def is_needed(self, name: str) -> bool:
        """Whether another ~ line, or a saved one, needs its values and not just where they are missing."""
        waiting = [
            n
            for s in self.statements
            if s.is_random or s.saved
            for n in s.expressions()
            if name not in s.names
        ]
        waiting += [t for s in self.observations for t in s.targets if t.value in self.definitions]
        followed: set[str] = set()
        while waiting:
            node = waiting.pop()
            if node.kind == "name" and node.value == name:
                return True
            if node.kind == "name" and node.value in self.definitions and node.value not in followed:
                followed.add(node.value)
                waiting.append(self.definitions[node.value].right)
            waiting += () if node.is_call("is.na") else node.children
        return False

    def reads(self, node: Node) -> set[str]:
        """The names in an expression, and in the definitions that it uses."""
        found: set[str] = set()
        waiting = node.names()
        while waiting:
            found.add(name := waiting.pop())
            if name in self.definitions:
                waiting |= self.definitions[name].right.names() - found
        return found

    def is_data(self, node: Node) -> bool:
        return not self.reads(node) & (self.priors.keys() | self.merged.values())

    def _find_columns(self, started: Collection[str]) -> None:
        axis_names = {i.value for s in self.statements for i in s.indices if i.kind == "name"}
        for name, node in self.mentions.items():
            if self.is_defined(name):
                continue
            if name in self.table:
                self.columns[name] = name
            elif name in started:
                self.priors[name] = Statement(node.span, (node,), Node("call", "flat", node.span), True)
            elif name not in CONSTANTS and name != "i":
                if column := alike(self.table, name, node.span):
                    self.columns[name] = column
                elif name not in axis_names:
                    raise self.unknown(node)

    def unknown(self, node: Node) -> ModelError:
        name = node.value
        if name == "i":
            return ModelError("The row index i can only stand alone in brackets, as in x[i].", node.span)
        nearest = did_you_mean(name, [*self.table.names, *self.priors, *self.definitions])
        return ModelError(
            f"{name!r} is not a column of the data, and no line gives it a prior or defines it.",
            node.span,
            f"{nearest} If it is a parameter, give it a prior, such as {name} ~ dnorm(0, 1).",
        )

    def is_defined(self, name: str) -> bool:
        return any(
            name in known for known in (self.definitions, self.priors, self.columns, self.merged.values())
        )

    def takes_whole_axis(self, index: Node) -> bool:
        return index.kind == "blank" or (
            index.kind == "name" and index.value == "i" and not self.is_defined("i")
        )

    @property
    def looked_up(self) -> set[str]:
        """The columns that are mentioned only with an index that picks from them."""
        heads = {
            n.children[0]
            for n in self.nodes
            if n.kind == "index" and not all(map(self.takes_whole_axis, n.children[1:]))
        }
        bare = {
            node.value for node in self.nodes if node.kind == "name" and node not in heads
        } | self._random.keys()
        return {column for name, column in self.columns.items() if name not in bare}

    def is_by_row(self, statement: Statement) -> bool:
        """Whether it has [i] on its left."""
        return statement.span in self._by_row

    def _without_row_index(self, statement: Statement) -> Statement:
        if not statement.indices or not all(map(self.takes_whole_axis, statement.indices)):
            return statement
        plain = statement._replace(indices=())
        self._by_row.add(plain.span)
        self.observations = [plain if s is statement else s for s in self.observations]
        for known in (self.definitions, self.priors):
            known.update({name: plain for name in statement.names if known.get(name) is statement})
        return plain

    def _check_outcomes_are_not_parameters(self) -> None:
        """A column with a line that reads no data, and that is then used as only a parameter would be."""
        for statement in self.observations:
            name, reads = statement.names[0], self.reads(statement.right)
            if not statement.is_plain or statement.condition or name not in self.columns:
                continue
            if reads & self.columns.keys() or self.is_scaled(name):
                continue
            if any(self._is_coefficient(name, node) for node in self.nodes if node.kind == "chain"):
                raise clash(statement)

    def _is_coefficient(self, name: str, total: Node) -> bool:
        """Whether it is the `b` of `a + b * x`, where `x` is a column and `a` is not data."""
        if total.value[0] not in ("+", "-") or self.is_data(total):
            return False
        return any(
            term.kind == "chain"
            and term.value == ("*",)
            and all(factor.kind == "name" and factor.value in self.columns for factor in term.children)
            and len(term.names()) == 2
            and name in term.names()
            for term in total.children
        )

    def _check_outcomes_are_spelt_right(self) -> None:
        """A misspelt outcome would be a parameter that nothing uses, and the run would sample the prior."""
        spare = [c for c in self.table.names if c not in self.columns.values()]
        has_rows = any(self.table.length(column) for column in self.table.names)
        unused = [(name, s) for name, s in self.priors.items() if not self.is_used(name)]
        if has_rows and not self.observations and not unused:
            raise ModelError("No ~ line is about a column of the data.", self.statements[0].span)
        for name, statement in sorted(unused, key=lambda item: self.is_data(item[1].right)):
            reads_rows = any(
                self.table.length(self.columns[n]) for n in self.reads(statement.right) & self.columns.keys()
            )
            is_sized = statement.declared or statement.indices
            resembles = not self.is_data(statement.right) and did_you_mean(name, spare, likeness=0.7)
            if resembles or (reads_rows and not is_sized) or (not self.observations and has_rows):
                raise ModelError(
                    f"{name!r} is not a column of the data, and no other line uses it.",
                    statement.targets[statement.names.index(name)].span,
                    did_you_mean(name, spare) or f"The columns are {abridged(map(repr, self.table.names))}.",
                )

    def _find_indexings(self) -> dict[str, list[tuple[Node, ...]]]:
        found = defaultdict(list)
        for node in self.nodes:
            if node.kind == "index" and node.children[0].kind == "name":
                found[node.children[0].value].append(node.children[1:])
        return dict(found)

    def distributions(self) -> Iterator[tuple[Statement, Node, str, Node]]:
        """Each ~ line, with each call, role and argument in its distribution."""
        for statement in self.statements:
            if statement.is_random and not statement.right.is_call(*SPECIAL):
                for call, role, node in arguments.with_components(statement.right):
                    yield statement, call, role, node

    def _find_roles(self) -> dict[str, set[tuple[str, tuple[Node, ...]]]]:
        """What names stand for as arguments, also through other names, and with which indices."""
        uses = [(role, node) for _, _, role, node in self.distributions()]
        for node in self.nodes:
            if node.kind == "call" and not any(node.keywords):
                positions = _POSITIVE_IN.get(node.value, ())
                uses += [("positive", child) for k, child in enumerate(node.children) if k in positions]
        roles: dict[str, set[tuple[str, tuple[Node, ...]]]] = defaultdict(set)
        while uses:
            role, node = uses.pop()
            head, *indices = node.children if node.kind == "index" else (node,)
            is_whole = not any(index.kind in ("number", "text") or index.is_range for index in indices)
            if is_whole and (head.is_call("c") or head.is_call("sqrt")) and role != "cutpoints":
                uses += [(role, child) for child in head.children]
            elif head.kind == "name" and (role, tuple(indices)) not in roles[head.value]:
                roles[head.value].add((role, tuple(indices)))
                if is_whole and head.value in self.definitions and not self.definitions[head.value].link:
                    uses.append((role, self.definitions[head.value].right))
        return dict(roles)

    def is_scaled(self, name: str) -> bool:
        """Whether this is multiplied by a parameter somewhere, as a predictor or a standardised effect is."""
        for node in self.nodes:
            is_product = node.kind == "chain" and node.value[0] in ("*", ".*", "%*%", "/")
            if is_product or node.is_call("compose_noncentered"):
                has_it = [name in self.reads(child) for child in node.children]
                others = [child for child, has in zip(node.children, has_it, strict=True) if not has]
                if any(has_it) and not all(map(self.is_data, others)):
                    return True
        return False


def is_contrast(name: str) -> bool:
    """Such as contr.sum, which is an option of a factor and no column."""
    return name.startswith("contr.")


def alike(table: Dataset, name: str, span: Span | None) -> str | None:
    """The one column whose name differs only in letter case, or in spaces, dots and underscores."""
    matches = table.alike(name)
    if len(matches) > 1:
        raise ModelError(f"{name!r} could be the column {' or '.join(map(repr, matches))}.", span)
    return matches[0] if matches else None


def clash(statement: Statement) -> ModelError:
    target = statement.targets[0]
    return ModelError(
        f"This line gives {target.value!r} a prior, but the data have a column of that name too.",
        target.span,
        "Rename the parameter, or leave the column out of the data.",
    )


def _add_once(known: dict[str, Statement], target: Node, statement: Statement, verb: str) -> None:
    if target.value in known:
        advice = "To give elements different priors, use vectors of arguments: a ~ dnorm(c(0, 5), 1)."
        raise ModelError(
            f"{target.value!r} {verb} already, on line {known[target.value].span.line}.",
            target.span,
            advice if statement.indices and statement.is_random else "",
        )
    known[target.value] = statement
