"""The counts of rejections as files hold them: by text, in which a fixed mark stands for a wall."""

from collections.abc import Mapping

from cobnut.compiler.errors import AtWall

_WALL_MARK = "the function returns -inf beyond a wall"  # part of the formats, however the message is worded


def written(rejections: Mapping[str, int]) -> dict[str, int]:
    return {_WALL_MARK + c.where if isinstance(c, AtWall) else c: n for c, n in rejections.items()}


def read(stored: Mapping[str, int]) -> dict[str, int]:
    return {
        AtWall(text.removeprefix(_WALL_MARK)) if text.startswith(_WALL_MARK) else text: count
        for text, count in stored.items()
    }
