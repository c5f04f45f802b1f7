"""The disk cache. It holds executable code, so it is private to its user; without one, cobnut compiles."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

_MAX_FILES = 2000
_DIGEST_BYTES = 32


def digest(*parts: bytes | str) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()


def folder() -> Path | None:
    """The cache folder, if there is one that nobody else can write to."""
    with suppress(OSError, RuntimeError):
        base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
        path = Path(os.environ.get("COBNUT_CACHE") or Path(base or Path.home() / ".cache") / "cobnut")
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        facts = path.stat()
        if sys.platform == "win32" or (facts.st_uid == os.getuid() and not facts.st_mode & 0o022):
            return path
    return None


def read(key: str) -> bytes | None:
    if home := folder():
        with suppress(OSError):
            stored = (home / f"{key}.code").read_bytes()
            checksum, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(key.encode() + content).digest() == checksum:
                return content
    return None


def write(key: str, content: bytes) -> None:
    """Readers see a whole file or none, however many processes write at once."""
    if (home := folder()) is None:
        return
    draft = home / f"{key}.{os.urandom(8).hex()}.code"
    with suppress(OSError):
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(hashlib.sha256(key.encode() + content).digest() + content)
            draft.replace(home / f"{key}.code")
        finally:
            draft.unlink(missing_ok=True)
        if key.startswith("00"):  # one write in 256
            for old in sorted(home.glob("*.code"), key=os.path.getmtime)[:-_MAX_FILES]:
                old.unlink()
