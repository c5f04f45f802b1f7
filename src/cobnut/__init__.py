"""Fit Bayesian models from plain Python, at the speed of native code.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that `import cobnut` costs
next to nothing.
"""

from cobnut import providers as _providers  # noqa: F401
from cobnut.support.garbage import seldom_collected as _seldom_collected

__version__ = "0.1.0"

_homes: dict[str, str] = {}


def _public_names() -> dict[str, str]:
    """The module of each, from the stub's lines `from module import name as name`."""
    if not _homes:
        stub = __spec__.loader.get_data(__path__[0] + "/__init__.pyi").decode()
        lines = [line.split() for line in stub.splitlines() if line.startswith("from ")]
        _homes.update({name: module for _, module, _, name, _, _ in lines})
    return _homes


def __getattr__(name: str) -> object:
    homes = _public_names()
    if name == "__all__":
        return list(homes)
    if name not in homes:
        raise AttributeError(f"module 'cobnut' has no attribute {name!r}")
    if homes[name] == __name__:  # `from cobnut import plots` would come back here
        __import__(f"{__name__}.{name}")
    else:
        with _seldom_collected():
            globals()[name] = getattr(__import__(homes[name], fromlist=[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(_public_names())
