"""Whether a result can be trusted, in one form for samplers and optimisers."""

from typing import NamedTuple

from cobnut.results.estimate import Estimate
from cobnut.results.fit import Fit


class Verdict(NamedTuple):
    """`findings` pairs each problem with what to try. `parameters` are those that the findings name."""

    ok: bool
    sentence: str
    findings: list[tuple[str, str]]
    parameters: list[str]


def verdict_of(result: Fit | Estimate) -> Verdict:
    if isinstance(result, Fit):
        diagnosis = result.diagnose()
        findings = [(finding.summary, finding.advice) for finding in diagnosis.findings]
        named = dict.fromkeys(name for finding in diagnosis.findings for name in finding.parameters)
        return Verdict(diagnosis.ok, diagnosis.verdict, findings, [name for name in named if name in result])
    if result.problems:
        findings = [(problem, "") for problem in result.problems]
        return Verdict(False, "Do not rely on this estimate as it is.", findings, [])
    checked = ", and the normal approximation passed its check" if result.pareto_k is not None else ""
    return Verdict(True, f"The optimiser found a clear peak{checked}.", [], [])
