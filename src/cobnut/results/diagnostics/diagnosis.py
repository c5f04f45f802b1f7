"""Whether a fit's draws can be trusted, and what to try if not."""

from collections.abc import Iterable
from typing import NamedTuple

from cobnut.support.text import printable


class SamplingWarning(UserWarning):
    """A method finished, but its result may be wrong."""


class Finding(NamedTuple):
    """One thing noticed. If it is not `serious` it explains or hints, and the draws are still sound."""

    kind: str
    parameters: tuple[str, ...]
    summary: str
    advice: str
    serious: bool = True


class Diagnosis:
    """The `findings` of all checks. It prints each with its advice."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)

    @property
    def ok(self) -> bool:
        """Whether no finding is serious."""
        return not any(finding.serious for finding in self.findings)

    @property
    def verdict(self) -> str:
        """`ok` as a sentence."""
        count = sum(finding.serious for finding in self.findings)
        if not count:
            return "The chains agree and have mixed well; no check found a problem."
        return f"Do not rely on these draws yet: {count} {'checks' if count > 1 else 'check'} failed."

    def brief(self) -> str:
        """The problems and the first thing to try, for a warning."""
        serious = [finding for finding in self.findings if finding.serious]
        lines = [finding.summary for finding in serious]
        # A poor proposal or a ridge is the usual cause of whatever else is wrong.
        causes = [f for f in self.findings if f.kind in ("acceptance", "ridge")] or serious[:1]
        lines += [cause.advice if cause.serious else f"{cause.summary} {cause.advice}" for cause in causes]
        return "\n".join([*map(printable, lines), "fit.diagnose() says more."]) if serious else self.verdict

    def __repr__(self) -> str:
        from textwrap import fill

        paragraphs = [self.verdict]
        for finding in self.findings:
            label = "Problem: " if finding.serious else "Note: "
            for prefix, text in ((f"\n{label}", finding.summary), ("  ", finding.advice)):
                paragraphs.append(fill(printable(text), 100, initial_indent=prefix, subsequent_indent="  "))
        return "\n".join(paragraphs)

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(str(self))}</pre>"
