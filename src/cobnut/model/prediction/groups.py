"""The columns that name groups whose effects come from a population."""

from cobnut.model.tree.lines import Tree
from cobnut.model.tree.terms import Column, Family, Index, Pick, Term, columns_in


def _picks_a_group(tree: Tree, term: Index, pick: Pick) -> bool:
    effects = (tree.members[name].term for name in term.base.parameters)
    families = (each.prior.family for each in effects if tree.has_population(each.name))
    # Levels that one value runs along, as a series' times are, cannot be drawn one by one.
    return any(family and pick.by and pick.by.levels and pick.by.among(family.batch) for family in families)


def group_columns(tree: Tree) -> tuple[str, ...]:
    """A column that has any other use too, as a factor that is also crossed with groups has, is not one."""
    waiting: list[Term] = [*tree.terms()]
    seen, groups, others = set(), dict[str, None](), set()
    while waiting:
        if (term := waiting.pop()).origin in seen:
            continue
        seen.add(term.origin)
        picks = (
            [p.term for p in term.picks if p and _picks_a_group(tree, term, p)]
            if isinstance(term, Index)
            else []
        )
        if isinstance(term, Family):
            picks = [given.value for given in term.arguments if given.role == "series"]
        groups |= {column.name: None for pick in picks for column in columns_in(pick)}
        others |= {term.name} if isinstance(term, Column) else set()
        waiting += [part for part in term.parts if part not in picks]
    return tuple(name for name in groups if name not in others)
