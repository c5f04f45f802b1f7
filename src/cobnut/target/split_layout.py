"""A layout in two parts: the parameters that are integrated out, and the others."""

from collections.abc import Collection

import numpy as np

from cobnut.target.layout import Coordinates, Layout


class SplitLayout:
    """`inner` and `outer` are free coordinates, and `natural` has the outer ones on the user's scale."""

    def __init__(self, layout: Layout, integrated: Collection[str]) -> None:
        chosen = [block.variable.name in integrated for block in layout.blocks]
        self.is_inner = np.repeat(chosen, [block.variable.size for block in layout.blocks])
        outer, inner = (
            Layout(
                [block for block, is_inner in zip(layout.blocks, chosen, strict=True) if is_inner == wanted],
                layout.starts[:, self.is_inner == wanted],
            )
            for wanted in (False, True)
        )
        outer.held = layout.held[~self.is_inner]
        self.outer, self.natural = Coordinates(outer, free=True), Coordinates(outer, free=False)
        self.inner = Coordinates(inner, free=True)

    def join(self, outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """Values of the two parts, along the last axis, in the order of the whole."""
        whole = np.empty((*inner.shape[:-1], len(self.is_inner)))
        whole[..., ~self.is_inner], whole[..., self.is_inner] = outer, inner
        return whole
