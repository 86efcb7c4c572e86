"""What is left to say where no count names a rank: what the stacks show, and then only leads."""

from dataclasses import replace

from wavewatch.diagnosis.conclusions import Conclusion
from wavewatch.diagnosis.postmortem import collect
from wavewatch.diagnosis.postmortem.case import Case
from wavewatch.diagnosis.postmortem.roster import rank_list
from wavewatch.model.causes import cause_of
from wavewatch.model.verdicts import Claim

NOBODY = " No suspect can be named."
_MOVING = "NCCL's counts moved between its two reports, so the job was still running then."


def from_stacks(case: Case) -> Conclusion | None:
    found, stacks = case.explained, case.stacks
    if not (found and stacks.saved) or found.urgency == "resting":
        return None
    odd = [] if found.suspect is None else [found.suspect]
    rest = case.stack_claims("evidence", stacks.looks.keys() - odd)
    if case.groups.moving and not case.silence.witnesses:
        return _nobody(f"No rank stands out in the stacks. {_MOVING}", rest)
    if odd and found.cause.kind == "host-busy" and stacks.spins(odd[0]):
        leads = case.stack_claims("lead", odd)
        text = f"{leads[0].text} The others are elsewhere, but it may wait for its GPU as they do."
        return undecided(case) or _nobody(text + NOBODY, (*leads, *rest))
    if found.cause.kind == "unknown":
        return undecided(case) or _nobody(found.sentence.replace("the probes", "the stacks"), rest)
    is_proven = stacks.repeated or bool(case.silence.witnesses)
    return Conclusion(
        verdict="stuck" if found.urgency == "certain" and is_proven else "waiting",
        summary=found.sentence + " One snapshot does not prove a hang." * (not is_proven),
        cause=replace(found.cause, suspects=case.suspects(odd)),
        claims=(*case.stack_claims("first", odd), *rest, *case.logs.claims("echo")),
        collect=() if is_proven else (collect.STACKS,),
    )


def undecided(case: Case) -> Conclusion | None:
    logs, waits = case.logs, case.wait_claims()
    errors = logs.of_kind("timeout", "stalled", "mismatch", "peer-gone", "nccl-error")
    if not (errors or waits or case.groups.differences):
        return None
    leads, advice = [], [collect.RECORDER, collect.STACKS]
    naming = [each for each in logs.of_kind("timeout") if each.entry.peer]
    if len({each.entry.peer for each in naming}) == 1:
        leads.append(
            logs.claim("lead", naming, f"Every wait is for {naming[0].entry.peer}: look there first.")
        )
    if folded := [each for each in errors if each.entry.folded]:
        leads.append(
            logs.claim("evidence", folded, "Ray folded the like lines of other workers into this one.")
        )
        advice.insert(0, collect.UNFOLDED)
    elif case.silence.ranks and errors:
        leads.append(
            logs.claim("lead", errors, f"The files hold no error of {rank_list(case.silence.ranks)}.")
        )
        advice.insert(0, collect.ALL_OUTPUT)
    cause, first = cause_of("unknown", "investigate"), case.who_waits()
    if mismatches := logs.of_kind("mismatch"):
        cause, first = cause_of("collective-mismatch", "fix-job"), logs.sentence(mismatches[:1])
        advice.insert(0, collect.SIZES)
    return Conclusion(
        verdict="waiting" if logs.of_kind("timeout", "stalled") or not errors else "faulted",
        summary=" ".join((first, *(each.text for each in leads))) + NOBODY,
        cause=cause,
        claims=(*leads, *waits, *case.ras_claims("evidence"), *logs.claims("evidence")),
        collect=tuple(advice),
    )


def nothing_wrong(case: Case) -> Conclusion:
    groups, advice = case.groups, (collect.STACKS, collect.SIZES)
    if groups.moving:
        return Conclusion(verdict="unknown", summary=_MOVING, collect=advice)
    if groups.report or groups.rows:
        heard = {case.roster.members[row.who].rank for row in groups.rows if row.who is not None}
        lacking = (
            [rank for rank in range(case.silence.size or 0) if rank not in heard] if heard - {None} else []
        )
        summary = "No rank is seen to wait in a collective."
        summary += " RAS sees no sizes, sends or receives." if groups.report else ""
        summary += f" The files hold nothing of {rank_list(lacking)}." if lacking else ""
        return Conclusion(
            verdict="unknown", summary=summary, claims=case.ras_claims("evidence"), collect=advice
        )
    if case.stacks.saved:
        return Conclusion(
            verdict="unknown", summary="No rank is seen to wait for another.", collect=advice[:1]
        )
    return Conclusion(verdict="unknown", summary="The job's output shows no failure.")


def _nobody(summary: str, claims: tuple[Claim, ...]) -> Conclusion:
    return Conclusion(
        verdict="waiting",
        summary=summary,
        cause=cause_of("unknown", "investigate"),
        claims=claims,
        collect=(collect.RAS, collect.RECORDER, collect.SIZES),
    )
