"""What each command does."""

import json
import math
import shlex
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer

import cobnut as cn
from cobnut.cli.data_source import DataSource
from cobnut.cli.failures import FAILED_CHECKS, say
from cobnut.cli.inputs import ModelSource
from cobnut.cli.user_code import helpers_in
from cobnut.inference.by_name import doubts_unannounced, function_of, takes
from cobnut.inference.methods import MethodName
from cobnut.inference.options import MethodOptions
from cobnut.results.diagnostics.verdict import verdict_of
from cobnut.results.draws import interval_ends
from cobnut.results.estimate import Estimate
from cobnut.results.fit import Fit
from cobnut.results.tables.precis import headline, precis
from cobnut.support.files import check_writable, replacing
from cobnut.support.text import printable_lines
from cobnut.target.options import TargetOptions

# The options that the command has are flags of the same name. Those of a function go with the model.
METHOD_FLAGS = [
    name
    for name in ("seed", "n_threads", *MethodOptions.__annotations__)
    if name not in TargetOptions.__annotations__
]
_MAX_ROWS_AT_ANY_DEPTH = 50

_DEMO_MODEL = """\
weight ~ dnorm(mu, sigma)
mu <- a + b * (height - 170)
a ~ dnorm(60, 20)
b ~ dnorm(0, 2)
sigma ~ dexp(0.1)
"""


class Output(NamedTuple):
    """What to print, and which files to write."""

    as_json: bool
    prob: float
    depth: int | None
    out: Path | None
    report: Path | None

    def check(self, inputs: Iterable[Path | None], checkpoint: Path | None = None) -> None:
        """Refuse now whatever would fail, or do harm, after the work is done."""
        interval_ends(self.prob)
        taken = [(path, f"the input {path}") for path in inputs if path]
        for flag, path in {"--checkpoint": checkpoint, "--out": self.out, "--report": self.report}.items():
            if path is None:
                continue
            destination = path.resolve() if path is checkpoint else check_writable(path)
            for other, role in taken:
                both_exist = destination.exists() and other.exists()
                if destination.samefile(other) if both_exist else destination == other.resolve():
                    raise ValueError(f"{flag} {path} would overwrite {role}. Choose another name.")
            taken.append((path, f"the file of {flag}"))


def fit(
    model: ModelSource, data: DataSource | None, method: MethodName, options: dict[str, Any], output: Output
) -> None:
    taken = {flag: value for flag, value in options.items() if takes(method, flag)}
    # A seed is harmless where nothing is random, and lets one script serve every method.
    if unfit := [flag for flag in options if flag not in (*taken, "seed")]:
        raise ValueError(f"--{unfit[0].replace('_', '-')} does not go with --method {method}.")
    inputs = [None if model.is_formula else model.path, model.functions, data.path if data else None]
    output.check(inputs, options.get("checkpoint"))
    if output.out:
        from cobnut.results.storage.netcdf import require_hdf5

        require_hdf5()
    # What the user's code prints must not end up inside the JSON.
    with redirect_stdout(sys.stderr), doubts_unannounced():
        target_for = model.read()
        with data.opened() if data else nullcontext() as columns:
            result = function_of(method)(target_for(columns), **taken)
    repeat = ["--seed", str(result.seed)] if isinstance(result, Fit) and "seed" not in options else []
    _present(result, output, inputs, repeat)


def summary(path: Path, functions: Path | None, output: Output) -> None:
    output.check([path, functions])
    _present(_load(path, functions), output, [path, functions])


def demo(seed: int | None, output: Output) -> None:
    output.check([])
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, 500)
    data = {"height": height, "weight": rng.normal(65 + 0.7 * (height - 170), 6)}
    if not output.as_json:
        print(f"500 people, simulated with a = 65, b = 0.7 and sigma = 6.\n\n{_DEMO_MODEL}")
    with doubts_unannounced():
        _present(cn.nuts(cn.Model(_DEMO_MODEL, data), seed=seed), output, [])


def _load(path: Path, functions: Path | None) -> Fit | Estimate:
    with redirect_stdout(sys.stderr):
        return cn.load(path, functions=helpers_in(functions))


def _present(
    result: Fit | Estimate, output: Output, inputs: list[Path | None], repeat: Iterable[str] = ()
) -> None:
    verdict = verdict_of(result)
    is_of_formula = bool(result.target and result.target.has_terms)  # only its effects are deep
    is_whole = output.as_json or (len(result.names) <= _MAX_ROWS_AT_ANY_DEPTH and not is_of_formula)
    table = precis(result, output.prob, output.depth or (None if is_whole else 1))
    table.notes = [
        note.replace("Use depth=", "Use --depth ")
        for note in table.notes
        if (note, "") not in verdict.findings
    ]
    findings = [" ".join(filter(None, finding)) for finding in verdict.findings]
    try:
        if output.out:
            result.save(output.out)
        if output.report:
            result.report(output.report, prob=output.prob, provenance=_provenance(inputs, repeat))
    finally:
        # Files come first, so that a closed pipe cannot cost them; the table comes even if they fail.
        if not output.as_json:
            print(f"{headline(result)}\n{table}\n")
            print(printable_lines("\n".join([verdict.sentence, *(f"- {finding}" for finding in findings)])))
    if output.as_json:
        record = {"method": result.method, "seed": result.seed, "ok": verdict.ok, "verdict": verdict.sentence}
        if isinstance(result, Estimate):
            record |= {
                "value": result.value if math.isfinite(result.value) else None,
                "converged": result.converged,
            }
        elif (evidence := getattr(result, "log_evidence", None)) is not None:
            figures = {"log_evidence": evidence, "log_evidence_error": result.log_evidence_error}
            record |= {name: x if x is not None and math.isfinite(x) else None for name, x in figures.items()}
        _print_json(record | {"findings": findings, "notes": table.notes, "parameters": table.to_records()})
    for path in filter(None, (output.out, output.report)):
        say(f"Wrote {path}")
    if not verdict.ok:
        raise typer.Exit(FAILED_CHECKS)


def _provenance(inputs: list[Path | None], repeat: Iterable[str]) -> dict[str, str]:
    import hashlib

    lines = {"command": shlex.join(["cobnut", *sys.argv[1:], *repeat])}
    for path in filter(None, inputs):
        if path.is_file():  # a pipe cannot be read again
            with path.open("rb") as file:
                lines[f"SHA-256 of {path}"] = hashlib.file_digest(file, "sha256").hexdigest()
    return lines


def _print_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record, indent=2, allow_nan=False))


def compare(paths: list[Path], method: str, functions: Path | None, as_json: bool) -> None:
    from cobnut.workflow.scores import ScoreWarning

    fits = {str(path): _load(path, functions) for path in paths}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ScoreWarning)  # it is in the table's notes
        table = cn.compare(fits, method=method)
    table.notes += _doubts_about(fits)
    if as_json:
        _print_json({"method": method, "models": table.to_records(), "notes": table.notes})
    else:
        print(table)


def _doubts_about(fits: Mapping[str, Fit | Estimate]) -> list[str]:
    failed = [name for name, result in fits.items() if not verdict_of(result).ok]
    return [f"{name} failed its checks; see `cobnut summary`." for name in failed]


def predict(
    path: Path, data: DataSource, seed: int | None, groups: str, functions: Path | None, output: Output
) -> None:
    from cobnut.cli.predictions import prediction_table

    output.check([path, data.path, functions])
    result = _load(path, functions)
    with redirect_stdout(sys.stderr), data.opened() as columns:
        table = prediction_table(result, columns, output.prob, seed, groups)
    table.notes += _doubts_about({str(path): result})
    if output.out:
        with replacing(output.out) as temporary:
            temporary.write_text(table.to_csv(), encoding="utf-8", newline="")
        say("\n".join([*table.notes, f"Wrote {output.out}"]))
    if output.as_json:
        _print_json({"rows": table.to_records(), "notes": table.notes})
    elif not output.out:
        print(table)
