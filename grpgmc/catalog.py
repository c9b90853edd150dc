"""The one list of penalties, with what models, reports and files need to know of each."""

from collections.abc import Mapping
from dataclasses import dataclass

from grpgmc.families import Family


@dataclass(frozen=True)
class Entry:
    """A penalty's names, and what its certificate proves."""

    name: str  # As in `grpgmc.fit`.
    title: str
    options: tuple[str, ...]  # Those that can be tuned.
    finds_clusters: bool = False
    limit: str = "the optimum"

    def goal(self, family: Family, tuning: Mapping[str, float]) -> str:
        """Return the words for what a converged fit has reached."""
        is_pair = tuning.get("theta") and not family.is_quadratic
        return "a solution of both conditions" if is_pair else self.limit


PENALTIES = {
    entry.name: entry
    for entry in (
        Entry("gmc", "Group GMC", ("theta", "ridge")),
        Entry("lasso", "Group lasso", ("ridge",)),
        Entry("mcp", "Group MCP", ("gamma", "ridge"), limit="a stationary point"),
        Entry("scad", "Group SCAD", ("gamma", "ridge"), limit="a stationary point"),
        Entry("oscar", "OSCAR", ("rho", "theta", "tie"), finds_clusters=True),
        Entry("lme_oscar", "LME-OSCAR", ("rho", "tie"), finds_clusters=True, limit="a fixed point"),
    )
}
