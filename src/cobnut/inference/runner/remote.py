"""Chains whose blocks run on an executor.

The chain's state stays here, and travels with each block. So any worker can run any block, and when
a worker dies only the block that it held is run again.
"""

import threading
import uuid
from concurrent.futures import Executor

import cloudpickle
import numpy as np

from cobnut.inference.runner.chain import Chain, ChainMaker, Iterations
from cobnut.support.parallel import one_blas_thread, result_unless

State = dict[str, np.ndarray]
Origin = tuple[np.ndarray, np.random.SeedSequence]

# How many makers, each with its compiled density and data, a worker holds on to.
_MOST_MAKERS = 4
_makers: dict[str, ChainMaker] = {}
_makers_lock = threading.Lock()


class Shipment:
    """A pickled function that makes chains. It is sent only to workers that ask for it."""

    def __init__(self, maker: ChainMaker) -> None:
        self.token = uuid.uuid4().hex
        self.payload: bytes = cloudpickle.dumps(maker)


class RemoteStepper:
    """Advances a chain that holds the state here, but never runs here."""

    turn_seconds = 1.0

    def __init__(self, chain: Chain, executor: Executor, shipment: Shipment, origin: Origin) -> None:
        self._chain, self._executor, self._shipment, self._origin = chain, executor, shipment, origin
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True

    def advance(self, n: int) -> Iterations:
        result = self._call(None, n) or self._call(self._shipment.payload, n)
        assert result is not None
        block, state = result
        self._chain.restore(state)
        return block

    def _call(self, payload: bytes | None, n: int) -> tuple[Iterations, State] | None:
        future = self._executor.submit(
            _advance, self._shipment.token, payload, self._origin, self._chain.state, n
        )
        return result_unless(lambda: self._cancelled, future)


def _advance(
    token: str, payload: bytes | None, origin: Origin, state: State, n: int
) -> tuple[Iterations, State] | None:
    """Runs on a worker. None asks for the payload."""
    with _makers_lock:
        if token not in _makers:
            if payload is None:
                return None
            if len(_makers) == _MOST_MAKERS:
                del _makers[next(iter(_makers))]
            _makers[token] = cloudpickle.loads(payload)
        maker = _makers[token]
    chain = maker(*origin)
    chain.restore(state)
    with one_blas_thread:
        return chain.advance(n), chain.state
