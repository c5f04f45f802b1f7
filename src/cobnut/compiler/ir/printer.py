"""IR as text, for people and for tests."""

from cobnut.compiler.ir.nodes import Block, Value


def to_text(function: Block) -> str:
    names: dict[Value, str] = {}
    lines: list[str] = []

    def use(value: Value) -> str:
        if value.constant is not None:
            return repr(value.constant)
        return names.setdefault(value, f"{'%' if value.block else '@'}{len(names)}")

    def define(value: Value) -> str:
        if not value.is_buffer:
            return f"{use(value)}: {value.type}"
        sizes = ", ".join("?" if size is None else str(size) for size in value.shape)
        return f"{use(value)}: {value.element}[{sizes}]"

    def show(block: Block, indent: str) -> None:
        lines.append(f"{indent}{{ {', '.join(map(define, block.params))}".rstrip())
        for op in block.ops:
            results = ", ".join(map(define, op.results))
            shown = (f" [{k}={v}]" for k, v in vars(op).items() if v and isinstance(v, (str, int)))
            call = f"{op.kind.name}({', '.join(map(use, op.operands))}){''.join(shown)}"
            lines.append(f"{indent}  {results} = {call}" if results else f"{indent}  {call}")
            for inner in op.blocks:
                show(inner, indent + "  ")
        lines.append(f"{indent}}} {', '.join(map(use, block.yields))}".rstrip())

    show(function, "")
    return "\n".join(lines)
