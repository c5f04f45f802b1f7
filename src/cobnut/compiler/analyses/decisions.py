"""Which of the comparisons and roundings that were traced can make a function jump or bend."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.nodes import Value
from cobnut.compiler.ir.primitives import Primitive

# By the start of their names. What these compare only steers an algorithm, whose result is smooth.
_SMOOTH_MODULES = (
    "cobnut.distributions.numerics", "cobnut.library.linalg.", "cobnut.library.scipy.gaussian",
    "cobnut.library.scipy.integration", "cobnut.library.scipy.quadrature", "cobnut.library.scipy.root",
    "cobnut.library.scipy.special", "cobnut.ode.",
)  # fmt: skip


class Decisions:
    def __init__(self) -> None:
        self.made: set[Value] = set()
        self.watchers = 0  # how many solvers are looking for the switches of what is being traced
        self._are_hidden = False

    def note(self, kind: Primitive, result: Value) -> Value:
        if traits.DECIDES in kind.traits and not self._are_hidden:
            self.made.add(result)
        return result

    @contextmanager
    def _hiding(self, hidden: bool) -> Iterator[None]:
        before, self._are_hidden = self._are_hidden, hidden
        try:
            yield
        finally:
            self._are_hidden = before

    def within(self, function: object) -> AbstractContextManager[None]:
        """For as long as a call of this function is traced."""
        module = getattr(function, "__module__", None) or ""
        return self._hiding(self._are_hidden or module.startswith(_SMOOTH_MODULES))

    def of_the_user(self) -> AbstractContextManager[None]:
        """For as long as a function that was given to a solver is traced."""
        return self._hiding(False)
