"""Running the Python files that a user names."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

from cobnut.cli import failures
from cobnut.support.text import unknown_name


def split_reference(reference: str) -> tuple[Path, str]:
    """The file and the name in `file.py:name`. Anything else is a file with no name."""
    file, separator, name = reference.rpartition(".py:")
    return (Path(f"{file}.py"), name) if separator else (Path(reference), "")


def run_file(path: Path) -> Mapping[str, object]:
    """Run a file as Python would run a script, less its `__main__` block, and give its variables."""
    file = path.resolve(strict=True)
    failures.user_files.add(str(file))
    sys.path.insert(0, str(file.parent))
    module = ModuleType(f"_cobnut_user_{file.stem}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return vars(module)


def helpers_in(path: Path | None) -> Mapping[str, Callable[..., object]]:
    return _callables(run_file(path)) if path else {}


def function_in(variables: Mapping[str, object], name: str) -> Callable[..., object]:
    defined = _callables(variables)
    if name not in defined:
        raise ValueError(unknown_name("function", name, defined))
    return defined[name]


def _callables(variables: Mapping[str, object]) -> dict[str, Callable[..., object]]:
    return {name: value for name, value in variables.items() if callable(value)}
