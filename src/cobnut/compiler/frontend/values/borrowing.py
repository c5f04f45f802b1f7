"""Starting and ending an attempt at a function that writes to objects from outside; see `state/loans.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import NoReturn

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.loans import USE_A_COPY, ArrayLoan, CellPlace, Ledger, Loans
from cobnut.compiler.frontend.state.objects import Storage, objects, write_to_data
from cobnut.compiler.frontend.state.reachable import note_reachable
from cobnut.compiler.frontend.state.signals import NeedsStatic, Restart, Unknowable
from cobnut.compiler.frontend.state.source import is_library_code, names_in
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.merging import LeftOver, left_over
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.runtime.external import Site


@contextmanager
def borrowing(loans: Loans | None) -> Iterator[None]:
    for (_, name), owner in loans.attributes.items() if loans is not None else ():
        scratch = objects().scratch.setdefault(id(owner), objects().own({}))
        scratch[name] = left_over(getattr(owner, name, None), carries_state(name))
    if not loans:
        yield
        return
    with loans.lent(left_over):
        objects().promoted |= dict.fromkeys(loans.histories, LeftOver())
        for container in loans.places.values():
            objects().lent.add(id(objects().own(container)))
        ledgers = [_ledger(loan) for loan in loans.arrays.values() if loan.steady is None]
        yield
    if _may_see(tracer().lessons.example_run.sites, loans):
        raise CompileError(
            "The function writes to an outer object, where a call that stays in Python may look for it.",
            USE_A_COPY,
        )
    news = [
        ledger
        for ledger in ledgers
        if ledger.loan.scratch is None or (ledger.written > ledger.loan.scratch).any()
    ]
    for ledger in news:
        before = ledger.loan.scratch
        ledger.loan.scratch = ledger.written if before is None else ledger.written | before
    if news:
        raise Restart


def _may_see(sites: list[Site], loans: Loans) -> bool:
    """Whether a call that stays in Python leads to anything that compiled code writes only to a copy of."""
    found: dict[int, object] = {}
    with loans.lent(left_over):
        note_reachable([(site.wrapper, site.arguments) for site in sites], found, ())
    functions = [f for f in found.values() if isinstance(f, FunctionType) and not is_library_code(f.__code__)]
    return (
        any(isinstance(value, LeftOver) for value in found.values())
        or not found.keys().isdisjoint([*loans.arrays, *loans.histories])
        or any(names_in(function.__code__) & {"globals", "eval", "exec"} for function in functions)
    )


def _ledger(loan: ArrayLoan) -> Ledger:
    storage = objects().storages[id(objects().own(loan.root))] = Storage(None)
    buffer = arrays.writable(loan.root).buffer
    usable = np.ones(buffer.static_shape, bool) if loan.scratch is None else ~loan.scratch
    storage.ledger = Ledger(loan, buffer, arrays.copy(arrays.as_array(usable)).buffer)
    return storage.ledger


def is_from_outside(container: object) -> bool:
    return isinstance(container, (dict, list)) and (
        id(container) not in objects().births or id(container) in objects().lent
    )


def write_outside(container: object, key: object, value: object) -> None:
    """Set an item of a dict or list from outside, for this evaluation."""
    loans = tracer().lessons.loans
    if not is_concrete(key) or isinstance(key, slice):
        raise NeedsStatic("Which item of an object from outside this changes must be known.", USE_A_COPY)
    if isinstance(container, list):
        key = range(len(container))[key]  # type: ignore[call-overload]
    if loans is None:
        raise write_to_data()
    if (id(container), key) not in loans.places:
        is_row = isinstance(container, NumberList) and getattr(container.known, "base", None) is not None
        is_global = isinstance(container, dict) and "__builtins__" in container
        if is_row or not (is_global or id(container) in loans.lasting):
            raise write_to_data()
        loans.places[id(container), key] = container
        raise Restart
    objects().assign(container, key, value)


def keeps_history(items: object) -> bool:
    """Whether the list is from outside, and may be added to since nothing can read it."""
    loans = tracer().lessons.loans
    if loans is None or not isinstance(items, list) or id(items) not in loans.lasting:
        return False
    if id(items) not in loans.histories:
        loans.histories[id(items)] = items
        raise Restart
    return True


def borrow_cell(cell: CellType, name: str) -> None:
    """For a `nonlocal` that outlives the evaluation. Other functions that share it cannot read it."""
    loans = tracer().lessons.loans
    if loans is None or id(cell) not in loans.lasting:
        raise CompileError(
            "This changes a variable that outlives the evaluation.", "Return the value instead."
        )
    if (id(cell), name) not in loans.places:
        loans.places[id(cell), name] = CellPlace(cell)
        raise Restart


def carries_state(name: str) -> Unknowable:
    return Unknowable(
        f"`.{name}` is read as well as changed, so it carries state from one evaluation to the next.",
        "A log density may depend on its arguments alone. Use a local variable.",
    )


def forget_attribute(owner: object, name: str) -> NoReturn:
    """It has been read, and is now set. In the next attempt it starts unreadable."""
    loans = tracer().lessons.loans
    if loans is None or id(owner) not in loans.lasting:
        raise CompileError((refusal := carries_state(name)).reason, refusal.instead)
    loans.attributes[id(owner), name] = owner
    raise Restart
