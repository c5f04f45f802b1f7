"""Evaluating Python's expressions."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from io import TextIOBase
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import attributes, calls, effects, subscripts
from cobnut.compiler.frontend.calling.operators import OPERATORS, operate, special_method, truth
from cobnut.compiler.frontend.calling.user_code import try_running_now
from cobnut.compiler.frontend.control import fork, readable
from cobnut.compiler.frontend.interpreter import generators, iteration, reflection
from cobnut.compiler.frontend.interpreter.scope import Scope
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import UNBOUND, objects
from cobnut.compiler.frontend.state.signals import NeedsStatic, Raised
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import choices, text
from cobnut.compiler.frontend.values.arrays import (
    NUMBERS,
    Array,
    Traced,
    axisless,
    folded,
    require_known_axes,
    stand_in,
)
from cobnut.compiler.frontend.values.labelled import Labelled
from cobnut.compiler.frontend.values.merging import LeftOver, MaybeNone
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice, Indexed, indexed
from cobnut.compiler.ir.emit import require
from cobnut.compiler.ir.nodes import BOOL, Value, as_value
from cobnut.data.table_kinds import PANDAS, library_of

_INSTEAD = {
    "YieldFrom": "Write a `for` loop that yields each item.",
    "Global": "A function around this one has a variable of that name. Rename one of the two.",
    "ClassDef": "Define the class outside the function.",
}
_ARRAY_MAKERS = (
    np.array,
    np.asarray,
    np.copy,
    np.where,
    np.squeeze,
    np.zeros_like,
    np.ones_like,
    np.full_like,
)
_SEE_AXES = (np.ndim, np.shape, np.isscalar, np.iterable, isinstance, type, hasattr, len)
_INERT = (Value, Traced, int, float, str, np.ndarray, np.ufunc, ModuleType, FunctionType, TextIOBase)


class Expressions(Scope):
    def unsupported(self, node: ast.AST) -> CompileError:
        kind = type(node).__name__
        return CompileError(
            f"This kind of code ({kind}) cannot be compiled.", _INSTEAD.get(kind, calls.SEE_THE_LIST)
        )

    def evaluate(self, node: ast.expr, may_be_none: bool = False) -> Any:
        """A result that is None on some paths must not be on this one, unless `may_be_none`."""
        self.point_at(node)
        node = self._respelled(node) if isinstance(node, (ast.Call, ast.Attribute)) else node
        handler = getattr(self, "on_" + type(node).__name__, None)
        if handler is None:
            raise self.unsupported(node)
        value = handler(node)
        if isinstance(held := stand_in(value) if isinstance(value, list) else value, LeftOver):
            self.point_at(node)
            readable(held, "this")
        if type(value) is MaybeNone and not may_be_none:
            self.point_at(node)
            require(_negation(value.is_none), TypeError, "this is None here. Test it with `is None` first")
            value = value.value
        if not (self.is_own or isinstance(value, _INERT)) and tracer().is_conditional:
            self.point_at(node)
            effects.require_may_use(value)
        return stand_in(value)

    def at(
        self, node: ast.expr | ast.stmt, action: Callable[..., object], /, *args: object, **kwargs: object
    ) -> Any:
        """Carry out the node's own operation. The library raises as NumPy would, for the program."""
        self.point_at(node)
        try:
            return action(*args, **kwargs)
        except (ValueError, IndexError) as error:
            raise Raised(error, tracer().location) from error
        except (TypeError, AttributeError, OverflowError) as error:
            raise NeedsStatic(f"This cannot be compiled: {error}.", calls.SEE_THE_LIST) from error

    def test(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return truth(
                self._short_circuit(node, [lambda part=part: self.test(part) for part in node.values])
            )
        return self.at(node, truth, self.evaluate(node))

    def run_if_all_data(self, node: ast.expr | ast.stmt) -> tuple[bool, Any]:
        """Run a loop or a comprehension as it stands, if all that it reads is data. Gives its variables."""
        names = {name: self.peek(name) for name in syntax.exposed(node)}
        names = {name: value for name, value in names.items() if value is not UNBOUND}
        if not is_concrete(*names.values()) or syntax.contains(node, (ast.Return,)):
            return False, None
        if any(map(reflection.looks_around, names.values())):
            return False, None
        if isinstance(node, ast.expr):
            as_list = ast.ListComp(node.elt, node.generators) if isinstance(node, ast.GeneratorExp) else node
            node = ast.copy_location(ast.Assign([ast.Name("$value", ast.Store())], as_list), node)
        mentioned = {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
        code = compile(ast.fix_missing_locations(ast.Module([node], [])), self.filename, "exec")

        def run() -> dict[str, Any]:
            namespace = dict(names)
            exec(code, namespace)
            return {name: namespace.pop(name) for name in sorted(syntax.assigned(node)) if name in namespace}

        finished, made = try_running_now(
            run, code, [*names.values(), *[np.random] * bool(mentioned & {"random", "rvs"})]
        )
        for name in names if finished else ():
            self.spend(name)
        return finished, made

    def bind(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self.write(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.at(target, attributes.set_attribute, self.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self.at(
                target, subscripts.set_item, self.evaluate(target.value), self.evaluate(target.slice), value
            )
        else:
            assert isinstance(target, (ast.Tuple, ast.List))
            for part, item in zip(target.elts, self.at(target, _unpack, target.elts, value), strict=True):
                self.bind(part.value if isinstance(part, ast.Starred) else part, item)

    def on_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def on_Name(self, node: ast.Name) -> Any:
        value = self.read(node.id)
        if not self.is_own and self.holds_iterator(node.id):
            generators.require_undisturbed(value)
        self.spend(node.id)
        return value

    def on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.bind(node.target, value)
        return value

    def on_Attribute(self, node: ast.Attribute) -> Any:
        if node.attr in ("append", "extend") and isinstance(item := node.value, ast.Subscript):
            parts = self.evaluate(item.value), self.evaluate(item.slice)
            if method := self.at(item, subscripts.adding_to_item, *parts, node.attr):
                return method
            owner = stand_in(self.at(item, subscripts.get_item, *parts))
        else:
            owner = self.evaluate(node.value)
        if node.attr in ("ndim", "shape") and not self.is_own:
            self.at(node, require_known_axes, owner)
        return self.at(node, attributes.get_attribute, owner, node.attr)

    def on_Subscript(self, node: ast.Subscript) -> Any:
        return self.at(node, subscripts.get_item, self.evaluate(node.value), self.evaluate(node.slice))

    def on_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and folded(self.evaluate(part)) for part in (node.lower, node.upper, node.step)))

    def on_BinOp(self, node: ast.BinOp) -> Any:
        return self.at(
            node, operate, OPERATORS[type(node.op)], self.evaluate(node.left), self.evaluate(node.right)
        )

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _negation(self.test(node.operand))
        return self.at(node, operate, OPERATORS[type(node.op)], self.evaluate(node.operand))

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, [lambda part=part: self.evaluate(part) for part in node.values])

    def _short_circuit(self, node: ast.expr, parts: Sequence[Callable[[], object]]) -> Any:
        value = parts[0]()
        if len(parts) == 1:
            return value
        sides = [lambda: self._short_circuit(node, parts[1:]), lambda: value]
        is_or = isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
        return self.choose(self.at(node, truth, value), *(sides[::-1] if is_or else sides))

    def choose(self, condition: object, then: Callable[[], object], otherwise: Callable[[], object]) -> Any:
        condition = truth(condition)
        if isinstance(condition, Value):
            return folded(readable(fork(condition, then, otherwise), "this value"))
        return then() if condition else otherwise()

    def on_IfExp(self, node: ast.IfExp) -> Any:
        return self.choose(
            self.test(node.test), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def on_Compare(self, node: ast.Compare) -> Any:
        is_identity = len(node.ops) == 1 and isinstance(node.ops[0], (ast.Is, ast.IsNot))
        with_none = isinstance(node.comparators[0], ast.Constant) and node.comparators[0].value is None
        if (
            is_identity
            and with_none
            and isinstance(node.left, ast.Name)
            and self.holds_iterator(node.left.id)
        ):
            return isinstance(node.ops[0], ast.IsNot)  # without using it up
        operands = [self.evaluate(node.left, may_be_none=is_identity and with_none)]
        if type(operands[0]) is MaybeNone:
            return operands[0].is_none if isinstance(node.ops[0], ast.Is) else _negation(operands[0].is_none)

        def link(position: int) -> Any:
            operands[position + 1 :] = [self.evaluate(node.comparators[position])]
            return self.at(node, _compare, node.ops[position], *operands[position:])

        return self._short_circuit(node, [lambda k=k: link(k) for k in range(len(node.ops))])

    def items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.at(node, _all_items, self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def on_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self.items(node.elts))

    def on_List(self, node: ast.List) -> Any:
        return objects().own(self.items(node.elts))

    def on_Set(self, node: ast.Set) -> Any:
        return self.at(node, calls.call, set, objects().own(self.items(node.elts)))

    def on_Dict(self, node: ast.Dict) -> Any:
        made: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            made |= {_known_key(self.evaluate(key)): self.evaluate(value)} if key else self._entries(value)
        return objects().own(made)

    def _entries(self, node: ast.expr) -> dict[Any, Any]:
        """What `**` takes out of a mapping."""
        mapping = self.evaluate(node)
        return mapping if type(mapping) is dict else self.at(node, _entries_of, mapping)

    def on_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return text.joined(self.items(node.values))

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        conversion = chr(node.conversion) if node.conversion > 0 else None
        return self.at(node, text.formatted, self.evaluate(node.value), spec, conversion)

    def _respelled(self, node: ast.Call | ast.Attribute) -> ast.expr:
        watcher = None if self.is_own else tracer().lessons.watcher
        return watcher.respelled(self.filename, node) if watcher else node

    def returned(self, node: ast.expr) -> Any:
        """The value of a `return`. A converter passes on into a call that gives that value."""
        if self.convert is None:
            return self.evaluate(node, may_be_none=True)
        if isinstance(node, ast.IfExp):
            sides = (lambda: self.returned(node.body)), (lambda: self.returned(node.orelse))
            return self.choose(self.test(node.test), *sides)
        if isinstance(node, ast.Call) and self._respelled(node) is node:
            return self.on_Call(node, partial(calls.call_converting, self.convert))
        return self.at(node, calls.call, self.convert, self.evaluate(node))

    def on_Call(self, node: ast.Call, call: Callable[..., object] = calls.call) -> Any:
        function, args = self.evaluate(node.func), self.items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            kwargs |= (
                {keyword.arg: self.evaluate(keyword.value)} if keyword.arg else self._entries(keyword.value)
            )
        if function is super and not args and isinstance(self.node, ast.FunctionDef):
            return super(
                self.read("__class__"), self.read((self.node.args.posonlyargs + self.node.args.args)[0].arg)
            )
        run = partial(self.at, node, call, function, *args, **kwargs)
        if self.is_own:
            return folded(run())
        if reflection.looks_around(function, args):
            return self.at(node, reflection.reflected, self, node, function, args, type(self).evaluate)
        if watcher := tracer().lessons.watcher:
            run = partial(self.at, node, watcher.call, self.filename, node, run, function, args, kwargs)
        if args and any(function is asking for asking in _SEE_AXES):
            self.at(node, require_known_axes, args[0])
        if any(function is partial_reader for partial_reader in (any, all, next, zip)):
            for argument in args:
                generators.require_undisturbed(argument)
        if function is map or function is filter:
            return generators.eagerly(run, lambda: args) if not is_concrete(*args) else run()
        result = folded(run())
        if isinstance(result, Value) and any(function is maker for maker in _ARRAY_MAKERS):
            return result if function is np.asarray and result in tracer().axisless else axisless(result)
        makes_iterator = isinstance(function, type) and issubclass(function, Iterator)  # as `zip` does
        return (
            objects().as_iterator(result)
            if makes_iterator and isinstance(result, (list, Indexed))
            else result
        )

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> Any:
        finished, variables = self.run_if_all_data(node)
        if finished:
            return variables["$value"]
        targets = {name for part in node.generators for name in syntax.assigned(part.target)}
        inner = type(self)(node, targets, self.namespace, self.filename, self)
        made: Any = objects().own({} if isinstance(node, ast.DictComp) else [])

        def innermost() -> None:
            if isinstance(node, ast.DictComp):
                self.at(node, subscripts.set_item, made, inner.evaluate(node.key), inner.evaluate(node.value))
            else:
                self.at(node, calls.append, made, inner.evaluate(node.elt))

        def nest(depth: int) -> None:
            if depth == len(node.generators):
                return innermost()
            part = node.generators[depth]

            def turn(item: object) -> None:
                inner.bind(part.target, item)
                condition = (
                    inner.test(ast.copy_location(ast.BoolOp(ast.And(), part.ifs), node)) if part.ifs else True
                )
                inner.choose(condition, lambda: nest(depth + 1), lambda: None)

            sequence = self.at(part.iter, indexed, (inner if depth else self).evaluate(part.iter))
            return iteration.for_each_item(inner, part, sequence, turn)

        nest(0)
        return self.at(node, calls.call, set, made) if isinstance(node, ast.SetComp) else made

    on_ListComp = on_SetComp = on_DictComp = _comprehension

    def on_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        names = sorted(syntax.exposed(node))
        values = [*map(self.peek, names)]

        def read() -> Iterable[Any]:
            """Once this call has returned, its variables can no longer change."""
            site = tracer().site
            return map(self.peek, names) if site and self in site[0].callers() else values

        return generators.eagerly(lambda: self._comprehension(node), read)


def _entries_of(mapping: object) -> dict[Any, Any]:
    if isinstance(mapping, Labelled):
        keys = attributes.get_attribute(mapping, "columns" if mapping.ndim > 1 else "index")
    else:
        keys = calls.call(attributes.get_attribute(mapping, "keys"))
    if isinstance(keys, Choice) and len({tuple(option) for option in keys.options}) == 1:
        keys = keys.options[0]
    return {key: subscripts.get_item(mapping, _known_key(key)) for key in _all_items(keys)}


def _known_key(key: object) -> Any:
    if not is_concrete(key):
        raise NeedsStatic("The keys of a dict must be known before the run.")
    return key


def _negation(condition: object) -> Any:
    return ~condition if isinstance(condition, Value) else not condition


def _all_items(value: object) -> list[Any]:
    return run_now(list, value) if is_concrete(value) else indexed(value).items()


def _unpack(targets: Sequence[ast.expr], value: object) -> list[Any]:
    items = _all_items(value)
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            end = position + len(items) - len(targets) + 1
            items[position:end] = [objects().own(items[position:end])]
    if len(items) != len(targets):
        raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} variables")
    return items


def _compare_choices(operator: ast.cmpop, left: object, right: object) -> Any:
    right = tuple(right) if isinstance(right, dict) and isinstance(operator, (ast.In, ast.NotIn)) else right
    if not choices.can_tabulate(left, right):
        raise NeedsStatic("This comparison needs an object that is known before the run.")
    return choices.tabulate(partial(_compare, operator), left, right)


def _may_be(value: object, other: object) -> bool:
    """Whether a run-time number could be that very object in Python, as with `True`, 0 or `np.nan`."""
    if not isinstance(value, Value) or not isinstance(other, NUMBERS):
        return False
    return (value.type == BOOL) == (as_value(other).type == BOOL)


def _compare(operator: ast.cmpop, left: Any, right: Any) -> Any:
    if type(operator) in OPERATORS:
        return folded(operate(OPERATORS[type(operator)], left, right))
    if isinstance(operator, (ast.Is, ast.IsNot)):
        if left is not right and any(_may_be(*pair) for pair in ((left, right), (right, left))):
            raise NeedsStatic(
                "`is` asks which object a number is, which compiled code does not know.",
                "Use `==`, or the value itself; for NaN, `np.isnan`.",
            )
        if isinstance(left, Choice) or isinstance(right, Choice):
            return _compare_choices(operator, left, right)
        return (left is right) == isinstance(operator, ast.Is)
    if isinstance(left, Choice) or isinstance(right, Choice):
        return _compare_choices(operator, left, right)
    if isinstance(right, Labelled) and right.library == PANDAS:  # it looks among the labels
        right = attributes.get_attribute(right, "columns" if right.ndim > 1 else "index")
    elif library_of(right) == PANDAS and not is_concrete(left):
        right = right.keys()
    if is_concrete(left, () if isinstance(right, dict) else right):
        found = run_now(lambda: left in right)
        if found and isinstance(right, dict) and isinstance(right[left], LeftOver):
            readable(right[left], "this")
    elif method := special_method(right, "__contains__"):
        found = truth(calls.call(method, left))
    elif isinstance(right, (Array, np.ndarray)):
        found = calls.call(np.any, operate("eq", right, left))
    else:
        found = calls.call(any, objects().own([operate("eq", item, left) for item in _all_items(right)]))
    return found if isinstance(operator, ast.In) else _negation(found)
