"""What the reports of nvidia-smi, amd-smi and rocm-smi say: a failed GPU, or a lead on a hang."""

from collections.abc import Sequence
from dataclasses import replace

from wavewatch.diagnosis.conclusions import Conclusion
from wavewatch.diagnosis.gpu_leads import find_leads
from wavewatch.diagnosis.saved_health import CitedFinding, report_findings
from wavewatch.diagnosis.wording import count
from wavewatch.model.saved import SavedFile

_COLLECT = (
    "The same report a minute later, to see whether the readings stay.",
    "The Python stacks of all ranks while the job hangs: `wavewatch diagnose --probe PID...`.",
    "Two snapshots of the waves of a busy GPU's process: `wavewatch diagnose --pid PID`.",
)
_MOST_CLAIMS = 32


def judge_gpus(files: Sequence[SavedFile]) -> Conclusion | None:
    """None where the reports show nothing to remark on."""
    found = [each for each in report_findings(files) if each.finding.severity != "info"]
    if found and found[0].finding.severity == "critical":
        return _conclusion(found)
    leads = tuple(lead for file in files for lead in find_leads(file))
    if found:
        warned = _conclusion(found)
        claims = (*warned.claims, *leads)[:_MOST_CLAIMS]
        return replace(warned, verdict="unknown", claims=claims, collect=_COLLECT[: 3 if leads else 1])
    if not leads:
        return None
    more = f" The reports hold {count(len(leads) - 1, 'more lead')}." if leads[1:] else ""
    return Conclusion(
        verdict="unknown",
        summary=f"{leads[0].text} That is a lead, and no proof.{more}",
        claims=leads[:_MOST_CLAIMS],
        collect=_COLLECT,
    )


def _conclusion(found: Sequence[CitedFinding]) -> Conclusion:
    first = found[0].finding
    # An action applies to every suspect, so a GPU that needs less is only among the claims.
    causes = (each.finding.cause for each in found)
    alike = (each for each in causes if (each.kind, each.action) == (first.cause.kind, first.cause.action))
    suspects = tuple(dict.fromkeys(suspect for each in alike for suspect in each.suspects))
    more = f" The reports show {count(len(found) - 1, 'more finding')}." if found[1:] else ""
    return Conclusion(
        verdict="faulted",
        summary=first.summary + more,
        cause=replace(first.cause, suspects=suspects),
        claims=tuple(claim for each in found for claim in each.claims)[:_MOST_CLAIMS],
    )
