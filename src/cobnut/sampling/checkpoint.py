"""A run on disk, from which the same call can resume.

A checkpoint is a folder. `run.json` says which run it is. Each chain appends its rows to
`chain-K.rows`, and only then replaces `chain-K.npz`, which has its state and says how many of those
rows count. So after a crash at any moment, the state on disk matches rows that are all there.
"""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.results.files import replacing
from cobnut.sampling.chain import Sampler

FORMAT = 1
_HEADER = "run.json"
_PARTIAL = ".partial"
_CHUNK_BYTES = 1 << 24
_N_PROBES = 8
_ADVICE = "Repeat the original call, or choose another path to start afresh."


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Path(path).expanduser()
        self._stored: dict[str, Any] | None = None
        if (self.folder / _HEADER).is_file():
            self._stored = self._read_header()
        elif self.folder.exists() and (
            not self.folder.is_dir() or any(file.suffix != _PARTIAL for file in self.folder.iterdir())
        ):
            raise ValueError(f"checkpoint={str(path)!r} exists and is not a checkpoint. Choose another path.")

    @property
    def seed(self) -> int | None:
        return self._stored["settings"].get("seed") if self._stored else None

    def claim(self, settings: dict[str, Any], sampler: Sampler, starts: np.ndarray) -> None:
        """Start the checkpoint, or make sure that the one there is of the same run."""
        fingerprint = _fingerprint(sampler, starts)
        if self._stored is None:
            header = {"format": FORMAT, "settings": settings, "fingerprint": fingerprint.tolist()}
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / _HEADER) as temporary:
                temporary.write_text(json.dumps(header), encoding="utf-8")
            return
        for name, value in json.loads(json.dumps(settings)).items():
            stored = self._stored["settings"].get(name)
            if stored != value:
                detail = f"other {name}" if isinstance(value, list) else f"{name}={stored!r}, not {value!r}"
                raise ValueError(f"The checkpoint {self.folder} is of a run with {detail}. {_ADVICE}")
        self.require_equal(fingerprint, self._stored["fingerprint"])

    def require_equal(self, now: ArrayLike, stored: ArrayLike) -> None:
        """Of figures of the density. The tolerance lets a run move to a CPU that rounds differently."""
        if np.shape(now) != np.shape(stored) or not np.allclose(now, stored, 1e-13, 1e-13, equal_nan=True):
            raise ValueError(f"The checkpoint {self.folder} is of another model, data or start. {_ADVICE}")

    def save(self, chain: int, n_stored: int, rows: np.ndarray, state: Mapping[str, Any]) -> None:
        """Add `rows` after the chain's first `n_stored`, and record the state that they led to."""
        path = self._path(chain, ".rows")
        path.touch()
        try:
            with path.open("r+b") as file:
                file.seek(n_stored * rows.shape[1] * 8)
                file.write(np.ascontiguousarray(rows, dtype="<f8").tobytes())
                file.flush()
                os.fsync(file.fileno())
            with replacing(self._path(chain, ".npz")) as temporary, temporary.open("wb") as file:
                np.savez(file, **state)
        except OSError as error:
            error.add_note(f"The checkpoint {self.folder} is intact. Repeat the call to resume from it.")
            raise

    def load_state(self, chain: int, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
        """The chain's last state, which must have the arrays of `like`. None if it has saved none."""
        path = self._path(chain, ".npz")
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                state = {name: stored[name] for name in like}
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, OSError, NotImplementedError) as error:
            raise self._damaged(path) from error
        if any(state[name].shape != array.shape for name, array in like.items()):
            raise self._damaged(path)
        return state

    def load_rows(self, chain: int, first: int, stop: int, width: int) -> Iterator[np.ndarray]:
        """The chain's rows from `first` up to `stop`, a few megabytes at a time."""
        path, step = self._path(chain, ".rows"), max(1, _CHUNK_BYTES // (8 * width))
        if first < stop and (not path.exists() or path.stat().st_size < 8 * stop * width):
            raise self._damaged(path)
        for start in range(first, stop, step):
            count = min(step, stop - start) * width
            yield np.fromfile(path, "<f8", count, offset=8 * start * width).reshape(-1, width)

    def _path(self, chain: int, suffix: str) -> Path:
        return self.folder / f"chain-{chain}{suffix}"

    def _read_header(self) -> dict[str, Any]:
        path = self.folder / _HEADER
        try:
            header = json.loads(path.read_bytes())
            version = header["format"]
            if version == FORMAT:
                return {
                    "settings": dict(header["settings"]),
                    "fingerprint": np.array(header["fingerprint"], dtype=float),
                }
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged(path) from error
        raise ValueError(f"The checkpoint {self.folder} has format {version!r}; this release reads {FORMAT}.")

    def _damaged(self, path: Path) -> ValueError:
        return ValueError(f"The checkpoint file {path} is damaged. Choose another path to start afresh.")


def _fingerprint(sampler: Sampler, starts: np.ndarray) -> np.ndarray:
    """What the density does at and around the starts. Edits that change nothing leave it alone."""
    density, rng = sampler.density, np.random.default_rng(0)
    steps = rng.uniform(-1, 1, (_N_PROBES, density.dim))
    moved = starts[0] + np.where(density.integer, np.sign(steps), 0.2 * steps)
    probes = np.where((density.lower < moved) & (moved < density.upper), moved, starts[0])
    weights = rng.uniform(0.5, 1.5, sampler.target.outputs.size)
    figures = []
    for point in (*starts, *probes):
        try:
            outputs = sampler.target.with_saved(density.to_user(point[None]))[0]
            figures += [sampler.evaluate(point), np.nansum(np.abs(outputs) * weights)]
        except Exception:  # the user's own checks may object to a point that no chain would visit
            figures += [np.nan, np.nan]
    return np.array(figures)
