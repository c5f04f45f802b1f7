"""Writing a file so that it is either complete or untouched."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` leads to, or an error now rather than after a long run."""
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {destination.parent}.")
    if destination.exists() and not destination.is_file():
        raise OSError(f"Cannot write {path}: it exists and is not a plain file.")
    if not os.access(destination.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {destination.parent} is read-only.")
    # Renaming over it would succeed, but its owner has asked for it to be left alone.
    if destination.exists() and not destination.stat().st_mode & stat.S_IWUSR:
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    return destination


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if the block finishes."""
    destination = check_writable(path)
    temporary = destination.with_name(f".{destination.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            temporary.chmod(destination.stat().st_mode)
        temporary.replace(destination)
    except OSError as error:
        if error.errno:  # otherwise it would name the temporary file, or none
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        temporary.unlink(missing_ok=True)
