"""Reading a checkpoint's folder, in every format that a release has written. No sampler is needed.

`run.json` says which run it is. `chain-K.rows` has a chain's rows as little-endian float64, those of a
stored warm-up first. `chain-K.npz` has its state, which says how many of the rows count. `findings.json`
has what a search for other modes found.

Since format 2 the header has a CRC-32, and each state one of its rows that starts from the header's
and the chain's number. So a file of another run or chain counts as damaged too.
"""

import io
import json
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cobnut.compiler.errors import AtWall
from cobnut.results.fit import Fit
from cobnut.results.rows import side_by_side, split
from cobnut.results.storage import causes
from cobnut.target.variables import Variables

FORMAT = 2
HEADER, FINDINGS = "run.json", "findings.json"
TUNING = "tuning_"  # before the name of each of a state's entries for `Fit.tuning`
_CHUNK_BYTES = 1 << 24

State = Mapping[str, np.ndarray]


def checksum(header: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps({key: header[key] for key in header if key != "checksum"}).encode())


def read_header(folder: Path) -> dict[str, Any]:
    path = folder / HEADER
    try:
        header = dict(json.loads(path.read_bytes()))
        version = header["format"]
        if version == 1 and "checksum" not in header:
            return header | {"stats": _STATS_1[header["settings"]["method"]], "inferred_bounds": {}}
        if version == FORMAT and header["checksum"] == checksum(header):
            return header
        is_newer = version > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path) from error
    if is_newer:
        raise ValueError(
            f"The checkpoint {folder} has format {version!r}, of a later release. Upgrade cobnut."
        )
    raise damaged(path)


def read_findings(folder: Path) -> dict[str, Any]:
    if not (path := folder / FINDINGS).exists():
        return {}
    try:
        stored = dict(json.loads(path.read_bytes()))
        if stored.pop("checksum") == checksum(stored):
            return stored
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path) from error
    raise damaged(path)


def damaged(path: Path) -> ValueError:
    advice = "Choose another path to start afresh."
    if path.name not in (HEADER, FINDINGS):
        advice = f"Delete {path.stem}.npz and repeat the sampler's call, to run that chain again."
    return ValueError(f"The checkpoint file {path} is damaged. {advice}")


class ChainFiles:
    def __init__(self, folder: Path, header: Mapping[str, Any], number: int) -> None:
        self.rows_path, self.state_path = (folder / f"chain-{number}{suffix}" for suffix in (".rows", ".npz"))
        self.header = header
        self.width = Variables.from_json(header["settings"]["parameters"]).size + len(header["stats"])
        self.empty_checksum = zlib.crc32(b"%d" % number, header.get("checksum", 0))

    def read_state(self) -> State | None:
        """The last one saved, once the rows that it counts have been checked. None if there is none."""
        if not self.state_path.exists():
            return None
        try:
            content = io.BytesIO(self.state_path.read_bytes())
            # NumPy does not reach the end of an entry, where zip checks it, if its shape is damaged.
            if zipfile.ZipFile(content).testzip():
                raise zipfile.BadZipFile
            with np.lib.npyio.NpzFile(content) as stored:
                state = dict(stored)
            n_rows = sum(self.counts(state))
            expected = state["checksum"] if self.header["format"] > 1 else None
        except Exception as error:  # what a damaged archive raises is not documented
            raise damaged(self.state_path) from error
        found = self.empty_checksum
        for rows in self.read_rows(0, n_rows):
            found = zlib.crc32(rows.data, found)
            # Format 1 has no checksum, but no row of NUTS is all zeros.
            if expected is None and "energy" in self.header["stats"] and not rows.any(axis=1).all():
                raise damaged(self.rows_path)
        if expected is not None and found != expected:
            raise damaged(self.rows_path)
        return state

    def counts(self, state: State | None) -> tuple[int, int]:
        """Of the rows of the warm-up, and of those after it."""
        settings = self.header["settings"]
        n_warmup, n_draws = (state["iterations"] // settings["thin"]).tolist() if state else (0, 0)
        return n_warmup * settings["save_warmup"], n_draws

    def read_rows(self, first: int, stop: int) -> Iterator[np.ndarray]:
        """A few megabytes at a time."""
        path, width = self.rows_path, self.width
        if first < stop and (not path.exists() or path.stat().st_size < 8 * stop * width):
            raise damaged(path)
        step = max(1, _CHUNK_BYTES // (8 * width))
        for start in range(first, stop, step):
            count = min(step, stop - start) * width
            yield np.fromfile(path, "<f8", count, offset=8 * start * width).reshape(-1, width)

    def fill(self, rows: np.ndarray, first: int) -> np.ndarray:
        filled = 0
        for stored in self.read_rows(first, first + len(rows)):
            rows[filled : filled + len(stored)] = stored
            filled += len(stored)
        return rows


def load_draws(folder: Path) -> Fit:
    """The draws that every chain has reached."""
    if not (folder / HEADER).is_file():
        raise ValueError(f"Cannot load {folder}: it is a folder, and not a checkpoint.")
    header = read_header(folder)
    options = header["settings"] | read_findings(folder).get("facts", {})
    common = {name: options.pop(name) for name in ("method", "seed")}
    variables, has_warmup = Variables.from_json(options.pop("parameters")), options.pop("save_warmup")
    chains = [ChainFiles(folder, header, number) for number in range(options["n_chains"])]
    states = [chain.read_state() for chain in chains]
    warmup_lengths, lengths = zip(*map(ChainFiles.counts, chains, states), strict=True)
    if min(lengths) == 0:
        warnings.warn(
            f"In {folder}, chain {lengths.index(0)} has no draws yet, so the fit has none.", stacklevel=3
        )
    rows = np.empty((min(lengths), len(chains), chains[0].width))
    for number, chain in enumerate(chains):
        chain.fill(rows[:, number], warmup_lengths[number])
    options["n_warmup_used"] = [int(state["iterations"][0]) if state else 0 for state in states]
    options["n_samples"] = len(rows)
    if header["inferred_bounds"]:
        options["inferred_bounds"] = header["inferred_bounds"]
    common |= {"variables": variables, "options": options}
    warmup = None
    if has_warmup:
        warmups = [c.fill(np.empty((n, c.width)), 0) for c, n in zip(chains, warmup_lengths, strict=True)]
        warmup = Fit(**split(side_by_side(warmups, variables.size), header["stats"]), **common)
    reports = [_report(state, header) for state in states if state]
    names = reports[0][0] if len(reports) == len(chains) else ()
    return Fit(
        **split(rows, header["stats"]),
        tuning={name: np.array([tuning[name] for tuning, _ in reports]).T for name in names},
        rejections=sum((Counter(rejections) for _, rejections in reports), Counter()),
        warmup=warmup,
        **common,
    )


def _report(state: State, header: Mapping[str, Any]) -> tuple[State, dict[str, int]]:
    """A chain's tuning and rejections."""
    if header["format"] == 1:
        return _tuning_1(state, header["settings"]), _rejections_1(state)
    tuning = {name.removeprefix(TUNING): state[name] for name in state if name.startswith(TUNING)}
    return tuning, causes.read(json.loads(state["rejections"].item()))


# Format 1 left these to the samplers of its release, so they are spelt out here as they were then.

_STATS_1 = {
    "nuts": {
        "lp": "float64",
        "accept_stat": "float64",
        "treedepth": "int64",
        "n_leapfrog": "int64",
        "divergent": "bool",
        "energy": "float64",
    },
    "metropolis": {"lp": "float64"},
}


def _tuning_1(state: State, settings: Mapping[str, Any]) -> State:
    if settings["method"] == "metropolis":
        if len(state["accepted"]) != len(settings["components"]):  # joint moves, of unrecorded components
            return {}
        return {"accept_rate": state["accepted"] / (state["iterations"][1] or np.nan)}
    rank, rows = state["rank"][0], state["rows"]
    gains = state["gains"][:rank]
    is_dense = rank == len(state["scale"])
    variances = np.sum(rows**2, axis=0) if is_dense else 1 + (gains * (gains + 2)) @ rows[:rank] ** 2
    return {
        "step_size": state["steps"][0],
        "inv_metric": state["scale"] ** 2 * variances,
        "metric_rank": rank,
    }


def _rejections_1(state: State) -> dict[str, int]:
    counts = state["rejected"]
    at_walls = np.sum(counts * state.get("is_wall", 0))
    return {
        "the log density was not finite": int(counts[0]),
        AtWall(): int(at_walls),
        "the checkpoint does not say why": int(counts[1:].sum() - at_walls),
    }
