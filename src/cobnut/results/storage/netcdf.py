"""Saving results as netCDF that ArviZ opens directly. Nothing in a file is ever run as code.

A file is ArviZ's groups, and a group "cobnut" with all else: a JSON record in its attribute "record",
in which {"__array__": name} stands for one of the group's variables. Format 1 has a model's data as plain
arrays; format 2 has its whole `Dataset`.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut import __version__
from cobnut.data.dataset import Dataset
from cobnut.results.estimate import BoxedNormal, Estimate, EstimationError
from cobnut.results.fit import Fit
from cobnut.results.integrated import Integrated
from cobnut.results.storage import causes
from cobnut.results.storage.exchange import ARVIZ_STATS, arviz_groups, pointwise_size, safe_names
from cobnut.support.files import replacing
from cobnut.support.text import listing
from cobnut.target.model_protocol import ModelWarning
from cobnut.target.variables import Variables

if TYPE_CHECKING:
    import xarray as xr

    from cobnut.target.target import Target

Functions = Mapping[str, Callable[..., object]]

FORMAT = 2
_SMALL_POINTWISE = 2_500_000
_FIT_FIELDS = ("method", "seed", "tuning", "options")
_ESTIMATE_FIELDS = ("par", "method", "value", "converged", "optim", "problems", "pareto_k", "df", "seed")


def require_hdf5() -> None:
    if find_spec("h5py") is None:
        raise ImportError(
            "Saving and loading fits needs h5py, which cobnut installs only where it has wheels: up to "
            "Python 3.14. Try `pip install h5py`."
        )


def save(result: Fit | Estimate, path: str | PathLike[str], log_likelihood: bool | None) -> None:
    """Write the result whole or not at all."""
    import xarray as xr

    require_hdf5()
    groups = {}
    with suppress(EstimationError):  # an estimate that gives no draws still has its mode
        if log_likelihood is None:
            log_likelihood = pointwise_size(result) <= _SMALL_POINTWISE
        groups = arviz_groups(result, log_likelihood)
    groups["cobnut"] = _encode(_record(result))
    checksums = {
        f"/{group}": {
            name: {"fletcher32": True}
            for name, values in dataset.data_vars.items()
            if values.dtype.kind in "biuf" and values.ndim and values.size
        }
        for group, dataset in groups.items()
    }
    # HDF5 can crash the process when the disk fills under it, so it writes to memory and Python to the disk.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf", encoding=checksums)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _record(result: Fit | Estimate) -> dict[str, object]:
    record: dict[str, object] = {"variables": result.variables.to_json(), "model": None}
    if (model := result.model) is not None:
        record["model"] = {
            "text": model.text,
            "dataset": model.dataset.to_record(),
            "options": model.options,
            "functions": list(model.functions),
        }
    if isinstance(result, Fit):
        warmup = result.warmup if result.warmup is not None and result.warmup.n_samples else None
        fields = {name: getattr(result, name) for name in _FIT_FIELDS}
        fields["rejections"] = causes.written(result.rejections)
        return record | {
            "fit": fields,
            "derived": result.derived,
            "stats": list(result.stats),
            "warmup_stats": warmup and list(warmup.stats),
        }
    fields = {name: getattr(result, name) for name in _ESTIMATE_FIELDS}
    fields |= {"notes": result.notes, "n_parameters": result.n_parameters, "reml": result.reml}
    fields["fixed"] = result.fixed
    vcov = result.vcov if result.has_vcov and not result.integrated else None
    return record | {
        "estimate": fields | {"bounds": result.bounds, "vcov": vcov},
        "derived": result.derived,
        "normal": result.normal,
        "integrated": result.integrated,
    }


def _encode(record: dict[str, object]) -> xr.Dataset:
    import xarray as xr

    arrays: dict[str, tuple[list[str], np.ndarray]] = {}

    def set_aside(value: object) -> object:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"A {type(value).__name__} cannot be saved.")
        if isinstance(value, np.generic):
            return value.item()
        if value.dtype.kind not in "biuf":
            return {"__text__": value.tolist() if value.dtype.kind == "O" else value.astype(str).tolist()}
        name = f"array_{len(arrays)}"
        arrays[name] = ([f"{name}_dim_{axis}" for axis in range(value.ndim)], value)
        return {"__array__": name}

    text = json.dumps(record, default=set_aside)
    return xr.Dataset(arrays, attrs={"format": FORMAT, "version": __version__, "record": text})


def _decode(group: xr.Dataset) -> dict[str, Any]:
    def restore(entry: dict[str, object]) -> object:
        if list(entry) == ["__array__"]:
            return group[entry["__array__"]].values
        return np.array(entry["__text__"]) if list(entry) == ["__text__"] else entry

    return dict(json.loads(group.attrs["record"], object_hook=restore))


def load(
    path: str | PathLike[str], *, functions: Mapping[str, Callable[..., object]] | None = None
) -> Fit | Estimate:
    """Read the fit or estimate that its `save` wrote, or the draws so far in a checkpoint's folder.

    A model that called helpers needs them again, as `functions`, to predict.
    """
    if (folder := Path(path).expanduser()).is_dir():
        from cobnut.results.storage.checkpoint_files import load_draws

        return load_draws(folder)

    import xarray as xr

    require_hdf5()
    with Path(path).expanduser().open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf", decode_times=False) as tree:
                version = tree["cobnut"].attrs["format"] if "cobnut" in tree.children else None
                if version in range(1, FORMAT + 1):
                    record = _decode(tree["cobnut"].to_dataset())
                    if version == 1 and record["model"]:
                        from cobnut.results.storage import format_1

                        format_1.respell_levels(record)
                        record["model"]["first_draw"] = format_1.first_draw(tree)
                    result = _read_fit(tree, record) if "fit" in record else _read_estimate(record)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"Cannot load {path}: it is truncated or damaged, or is not a file that cobnut saved."
            ) from error
    if version is None:
        raise ValueError(f"Cannot load {path}: it is netCDF, but cobnut did not save it.")
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"Cannot load {path}: it has format {version}, which is newer than the format {FORMAT} that "
            f"cobnut {__version__} reads. Upgrade cobnut."
        )
    target = _rebuild_target(record["model"], version, functions or {}, result.variables)
    result.target = target and target.holding(result.fixed)
    return result


def _read_fit(tree: xr.DataTree, record: dict[str, Any]) -> Fit:
    variables = Variables.from_json(record["variables"])

    def read(prefix: str) -> Fit:
        posterior, stats = tree[f"{prefix}posterior"], tree[f"{prefix}sample_stats"]
        draws = np.empty((posterior.sizes["draw"], posterior.sizes["chain"], variables.size))
        for name, stored in safe_names(variable.name for variable in variables).items():
            values = np.asarray(posterior[stored]).swapaxes(0, 1)
            draws[..., variables.slices[name]] = values.reshape(*draws.shape[:2], -1)
        facts = {name: np.asarray(stats[ARVIZ_STATS.get(name, name)]).T for name in record[f"{prefix}stats"]}
        return Fit(draws=draws, variables=variables, stats=facts, **record["fit"])

    record["fit"]["rejections"] = causes.read(record["fit"]["rejections"])
    warmup = None if record["warmup_stats"] is None else read("warmup_")
    return read("").replace(warmup=warmup, derived=record.get("derived"))


def _read_estimate(record: dict[str, Any]) -> Estimate:
    normal = record["normal"] and BoxedNormal(*record["normal"])
    integrated = Integrated(*record["integrated"]) if record.get("integrated") else None
    variables = Variables.from_json(record["variables"])
    estimate = Estimate(variables=variables, normal=normal, integrated=integrated, **record["estimate"])
    if record.get("derived") is not None:
        estimate.derived = record["derived"]
    return estimate


def _rebuild_target(
    stored: dict[str, Any] | None, version: int, functions: Functions, variables: Variables
) -> Target | None:
    if stored is None:
        return None
    if absent := [name for name in stored["functions"] if name not in functions]:
        message = f"Loaded without its model, which calls {listing(absent)}. Predicting needs functions=."
        warnings.warn(message, stacklevel=3)
        return None
    if version == 1:
        from cobnut.results.storage import format_1

        model = format_1.model_of(stored, functions, variables, stored["first_draw"])
        return model.target if model else None
    from cobnut.model.model import Model

    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # they were given at the fit
        data = Dataset.from_record(stored["dataset"])
        target = Model(stored["text"], data, functions=functions, **stored["options"]).target
    if any(v != variables[v.name] for v in target.variables if v.name in variables):
        raise ValueError("The saved model's parameters no longer match its draws.")
    return target
