"""A run on disk, from which the same call can resume.

Each chain appends its rows, and only then replaces its state, which says how many of those rows count.
So after a crash at any moment, the state on disk matches rows that are all there. The files are
described in `results/storage/checkpoint_files.py`.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.inference.runner.chain import Chain, Findings, Sampler
from cobnut.results.storage import causes
from cobnut.results.storage.checkpoint_files import (
    FINDINGS,
    FORMAT,
    HEADER,
    TUNING,
    ChainFiles,
    State,
    checksum,
    read_findings,
    read_header,
)
from cobnut.support.files import replacing

_PARTIAL = ".partial"
_N_PROBES = 8
_ADVICE = "Repeat the original call, or choose another path to start afresh. cn.load opens its draws."


def _of_another_release(folder: Path) -> ValueError:
    return ValueError(
        f"The checkpoint {folder} is of another release, whose chains this one cannot resume. "
        f"cn.load({str(folder)!r}) opens its draws. Choose another path to start afresh."
    )


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Path(path).expanduser()
        self._stored: dict[str, Any] | None = None
        if (self.folder / HEADER).is_file():
            self._stored = read_header(self.folder)
            if self._stored["format"] != FORMAT:
                raise _of_another_release(self.folder)
        elif self.folder.exists() and (
            not self.folder.is_dir() or any(file.suffix != _PARTIAL for file in self.folder.iterdir())
        ):
            raise ValueError(f"checkpoint={str(path)!r} exists and is not a checkpoint. Choose another path.")

    @property
    def seed(self) -> int | None:
        return self._stored["settings"].get("seed") if self._stored else None

    def claim(self, settings: dict[str, object], sampler: Sampler, starts: np.ndarray) -> None:
        """Start the checkpoint, or make sure that the one there is of the same run."""
        fingerprint = _fingerprint(sampler, starts)
        stats = {name: np.dtype(dtype).name for name, dtype in sampler.stat_types.items()}
        if self._stored is None:
            header = {"format": FORMAT, "settings": settings, "fingerprint": fingerprint.tolist()}
            header |= {"stats": stats, "inferred_bounds": dict(sampler.target.inferred_bounds)}
            self._stored = json.loads(json.dumps(header))
            self._stored["checksum"] = checksum(self._stored)
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / HEADER) as temporary:
                temporary.write_text(json.dumps(self._stored), encoding="utf-8")
            return
        for name, value in json.loads(json.dumps({"fixed": None} | settings)).items():
            stored = self._stored["settings"].get(name)
            if stored != value:
                detail = f"other {name}" if isinstance(value, list) else f"{name}={stored!r}, not {value!r}"
                raise ValueError(f"The checkpoint {self.folder} is of a run with {detail}. {_ADVICE}")
        if list(stats.items()) != list(self._stored["stats"].items()):
            raise _of_another_release(self.folder)
        self.require_equal(fingerprint, self._stored["fingerprint"])

    def require_equal(self, now: ArrayLike, stored: ArrayLike) -> None:
        """Of figures of the density. The tolerance lets a run move to a CPU that rounds differently."""
        if np.shape(now) != np.shape(stored) or not np.allclose(now, stored, 1e-13, 1e-13, equal_nan=True):
            raise ValueError(f"The checkpoint {self.folder} is of another model, data or start. {_ADVICE}")

    def findings(self) -> Findings | None:
        stored = read_findings(self.folder)
        return Findings(**stored) if stored else None

    def record(self, findings: Findings, n_chains: int) -> None:
        """Chains that are to start afresh are forgotten first, so that a crash cannot mix the two runs."""
        for number in range(n_chains if findings.fresh_start else 0):
            self.journal(number).state_path.unlink(missing_ok=True)
        stored = {"facts": dict(findings.facts), "fresh_start": findings.fresh_start}
        with _staying_intact(self.folder), replacing(self.folder / FINDINGS) as temporary:
            temporary.write_text(json.dumps(stored | {"checksum": checksum(stored)}), encoding="utf-8")

    def journal(self, number: int) -> "Journal":
        assert self._stored is not None
        return Journal(self.folder, self._stored, number)


class Journal(ChainFiles):
    """One chain's files, and how far they have been written."""

    n_rows = _checksum = 0

    def resume(self, like: State) -> State | None:
        """The chain's last state, which must have the arrays of `like`. None if it has saved none."""
        state = self.read_state()
        if state and any(name not in state or state[name].shape != like[name].shape for name in like):
            raise _of_another_release(self.state_path.parent)
        self.n_rows = sum(self.counts(state))
        self._checksum = int(state["checksum"]) if state else self.empty_checksum
        return state

    def append(self, rows: np.ndarray, state: State, chain: Chain) -> None:
        """Add rows, and record the state that they led to."""
        content = np.ascontiguousarray(rows, dtype="<f8").tobytes()
        following = zlib.crc32(content, self._checksum)
        entries: dict[str, Any] = {TUNING + name: value for name, value in chain.tuning().items()}
        entries |= {
            **state,
            "checksum": following,
            "rejections": json.dumps(causes.written(chain.rejections())),
        }
        self.rows_path.touch()
        with _staying_intact(self.rows_path.parent):
            with self.rows_path.open("r+b") as file:
                file.seek(self.n_rows * self.width * 8)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with replacing(self.state_path) as temporary, temporary.open("wb") as file:
                np.savez(file, **entries)
        self.n_rows, self._checksum = self.n_rows + len(rows), following


@contextmanager
def _staying_intact(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.add_note(f"The checkpoint {folder} is intact. Repeat the call to resume from it.")
        raise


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
