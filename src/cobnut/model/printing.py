"""What `print(model)` shows: its lines, its parameters, and the function that it became."""

import textwrap

from cobnut.model.density.target import ModelTarget
from cobnut.model.emit.script import summing
from cobnut.support.text import abridged


def _parameter_table(target: ModelTarget) -> list[str]:
    effects = target.untuned.effects
    members = target.code.tree.members
    rows = [("parameter", "shape", "support", "levels")]
    for variable in target.variables:
        parameter = target.code.emitter.placed[variable.name]
        support = "within its prior's bounds" if parameter.moves else parameter.transform.description
        support += ", non-centred as far as the data need" * (variable.name in effects)
        levels = "; ".join(
            abridged(map(repr, axis.labels), 4) for axis in members[variable.name].term.axes if axis.ids
        )
        rows.append((variable.name, " x ".join(map(str, variable.shape)) or "1", support, levels))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in (rows if any(row[3] for row in rows[1:]) else [(*rows[0][:3], ""), *rows[1:]])
    ]


def described(text: str, target: ModelTarget) -> str:
    script = target.code.emitter.script
    observed = (
        ", ".join(f"{name} ({len(values)})" for name, values in target.model.outcomes.items()) or "nothing"
    )
    parts = [
        textwrap.dedent(text).strip(),
        "\n".join(_parameter_table(target)),
        "\n".join([f"observed: {observed}", *target.notes]),
        "\n".join(script.computed_once),
        script.source("log_posterior", summing(term.log_density for term in target.code.terms)).rstrip(),
    ]
    return "".join(c if c.isprintable() or c == "\n" else " " for c in "\n\n".join(filter(None, parts)))
