"""Starting and ending an attempt at a function that writes to objects from outside; see `state/loans.py`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.loans import USE_A_COPY, ArrayLoan, Ledger, Loans
from cobnut.compiler.frontend.state.objects import Storage, objects, write_to_data
from cobnut.compiler.frontend.state.signals import NeedsStatic, Restart
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.merging import LEFT_OVER
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete


@contextmanager
def borrowing(loans: Loans | None) -> Iterator[None]:
    if not loans:
        yield
        return
    with loans.lent(LEFT_OVER):
        for container in loans.places.values():
            objects().lent.add(id(objects().own(container)))
        ledgers = [_ledger(loan) for loan in loans.arrays.values() if loan.steady is None]
        yield
    if tracer().lessons.example_run.sites:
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


def write_outside(container: object, key: object, value: object, is_global: bool = False) -> None:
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
        if is_row or not (is_global or id(container) in loans.lasting):
            raise write_to_data()
        loans.places[id(container), key] = container
        raise Restart
    objects().assign(container, key, value)
