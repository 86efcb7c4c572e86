"""How a job ended, and why, as far as readings show it. An agent sees neither exit statuses nor output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wavewatch.diagnosis.driver_events import cause_of_event, with_remedy
from wavewatch.diagnosis.ended_runs import EndedRank, EndedRun, EndReason, JobEnding, RunEvent, names
from wavewatch.diagnosis.wording import capitalised, count, duration, listing
from wavewatch.model.causes import CauseSuspect, cause_of

NEAR_END_S = 120
_SKEW_S = 2
_TOGETHER_S = 10
_LONGEST_WAIT_S = 3600  # for which the others can outlive a rank, until their collective times out
_LEARN_MORE = "upload its output to learn more."


def explain_end(run: EndedRun) -> JobEnding:
    reasons = [*_hang(run), *_faults(run), *_silent_nodes(run), *_uploads(run), *_first_exit(run.ranks)]
    if not any(each.cause for each in reasons):
        reasons += [] if reasons and reasons[0].kind != "first-exit" else [_last_readings(run.ranks)]
    causes = [(each, each.cause) for each in reasons if each.cause]
    # "Unknown" gives way to "a rank exited", and that to what says why.
    causes.sort(key=lambda pair: (pair[1].domain == "unknown", pair[1].kind == "unknown"))
    telling, cause = causes[0] if causes else (reasons[0], None)
    shown = reasons[:2] if reasons[0].kind == "first-exit" else [reasons[0], telling]
    return JobEnding(
        kind=reasons[0].kind,
        summary=" ".join(dict.fromkeys(each.text for each in shown)),
        cause=cause,
        reasons=tuple(reasons),
    )


def events_from(run: EndedRun) -> float:
    """The earliest time at which an event can bear on the run's end."""
    return min((_trouble_from(rank) for rank in _last_ranks(run.ranks)), default=run.ended_at - NEAR_END_S)


def _last_ranks(ranks: Sequence[EndedRank]) -> list[EndedRank]:
    """The job went on without a rank that left while others still worked, long after."""
    worked_at = max((r.last.at - r.last.still_s for r in ranks if r.last), default=0)
    return [rank for rank in ranks if rank.ended_at >= worked_at - _LONGEST_WAIT_S]


def _trouble_from(rank: EndedRank) -> float:
    still_from = rank.last.at - min(rank.last.still_s, _LONGEST_WAIT_S) if rank.last else rank.ended_at
    return max(still_from - NEAR_END_S, rank.started_at - _TOGETHER_S)


def _hang(run: EndedRun) -> Iterator[EndReason]:
    if hang := run.hang:
        text = f"It ended while it was hung. Incident {hang.incident_id} last said: {hang.summary}"
        yield EndReason(kind="hung", text=text, cause=hang.cause, incident_id=hang.incident_id)


def _faults(run: EndedRun) -> Iterator[EndReason]:
    """The first, with a critical one before a warning. Later ones follow from it."""
    on_node: dict[str, list[EndedRank]] = {}
    for rank in _last_ranks(run.ranks):
        on_node.setdefault(rank.node, []).append(rank)
    hits = [(each, [r for r in on_node.get(each.node, ()) if _hits(each, r)]) for each in run.events]
    hits = sorted((hit for hit in hits if hit[1]), key=lambda hit: (hit[0].event.severity, hit[0].at))
    if not hits:
        return
    first, event = hits[0][0], hits[0][0].event
    alike = [
        (e, its) for e, its in hits if e.event.name == event.name and abs(e.at - first.at) <= _TOGETHER_S
    ]
    ranks = list({id(rank): rank for _, its in alike for rank in its}.values())
    its_own = [rank for rank in ranks if rank.process.pid == event.pid]
    who = its_own[0].suspect() if its_own else CauseSuspect(pid=event.pid, node=first.node)
    cause = cause_of_event(event, replace(who, pci_address=event.pci_address))
    if len({(each.node, each.event.pid, each.event.pci_address) for each, _ in alike}) > 1:
        cause = replace(cause, suspects=())  # it struck several at once
    whose = names(ranks) if its_own or event.pid is None else f"pid {event.pid} on {first.node}"
    when = f"{duration(max(run.ended_at - first.at, 0))} before it ended"
    yield EndReason(
        kind="fault",
        text=f"A fault hit {whose}, {when}. {with_remedy(event, cause)[0]}",
        cause=cause,
    )


def _hits(found: RunEvent, rank: EndedRank) -> bool:
    """A warning may be a neighbour's on the same GPU, so it must name the process or its job."""
    event = found.event
    if event.severity == "info" or not _trouble_from(rank) <= found.at <= rank.ended_at + _SKEW_S:
        return False
    on_its_gpu = rank.last is not None and event.pci_address in rank.last.gpus
    its_job = event.job is not None and event.job == rank.process.job
    return event.pid == rank.process.pid or its_job or (on_its_gpu and event.severity == "critical")


def _silent_nodes(run: EndedRun) -> Iterator[EndReason]:
    """Silence alone can be a stopped agent. Only a reboot shows that the node went down."""
    ranks = _last_ranks(run.ranks)
    first_exit = min((r.ended_at for r in ranks if r.last and r.last.gap is None), default=run.ended_at)
    lost = [
        (r, r.last) for r in ranks if r.last and r.last.gap in ("silent", "reboot") and r.last.at < first_exit
    ]
    if not lost:
        return
    rebooted = [(rank, last) for rank, last in lost if last.gap == "reboot"]
    nodes = sorted({rank.node for rank, _ in rebooted or lost})
    silent_s = run.ended_at - min(last.at for _, last in rebooted or lost)
    text = f"{'Nodes' if nodes[1:] else 'Node'} {listing(nodes)} fell silent"
    text += f" {duration(silent_s)} before the job was gone"
    if not rebooted:
        why = "A node that is down, one that is cut off and a stopped agent look the same from here."
        yield EndReason(kind="node-silent", text=f"{text}. {why}")
        return
    cause = cause_of("node-down", "investigate", *(CauseSuspect(node=node) for node in nodes[:8]))
    yield EndReason(kind="node-silent", text=f"{text}, and rebooted.", cause=cause)


def _uploads(run: EndedRun) -> Iterator[EndReason]:
    for each in run.uploads:
        text = f"Its upload {each.name or each.capture_id} says: {each.summary}"
        yield EndReason(kind="uploaded", text=text, cause=each.cause, capture_id=each.capture_id)


def _first_exit(all_ranks: Sequence[EndedRank]) -> Iterator[EndReason]:
    """Pulses are seconds apart, so a rank is first only if all others were seen after it was gone."""
    seen = [(rank, rank.last) for rank in _last_ranks(all_ranks) if rank.last]
    gone_at = min((rank.ended_at for rank, _ in seen), default=0)
    first = [(rank, last) for rank, last in seen if last.at < gone_at]
    rest = [last for _, last in seen if last.at >= gone_at]
    # When most have left, the rest only had more to do, such as writing the result.
    if not first or len(first) > len(rest) or any(last.gap for _, last in first):
        return
    ranks, lead_s = [rank for rank, _ in first], min(last.at for last in rest) - gone_at
    others = f"the other {count(len(rest), 'rank')}" if rest[1:] else "the other rank"
    text = f"{capitalised(names(ranks))} exited first"
    text += f", at least {duration(lead_s)} before {others}." if lead_s >= 1 else "."
    # The last ranks of a healthy job exit one after another too. They do not wait in a kernel.
    if any(last.state != "stalled" or last.at - last.still_s > gone_at + NEAR_END_S for last in rest):
        yield EndReason(kind="first-exit", text=text)
        return
    cause = cause_of("rank-exited", "restart-job", *([] if ranks[1:] else [ranks[0].suspect()]))
    yield EndReason(kind="first-exit", text=f"{text} The rest then stalled until they exited.", cause=cause)


def _last_readings(ranks: Sequence[EndedRank]) -> EndReason:
    seen = [rank.last for rank in ranks if rank.last and rank.last.gap is None]
    states = {last.state for last in seen}
    if not seen or not states <= {"working", "idle", "stalled"}:
        return EndReason(kind="unseen", text=f"wavewatch has no reading of its last moments: {_LEARN_MORE}")
    if stalled := [last.still_s for last in seen if last.state == "stalled"]:
        how = f"When it ended, {count(len(stalled), 'rank')} had been stalled for {duration(max(stalled))}"
        return EndReason(kind="stalled", text=f"{how}, and wavewatch saw no fault: {_LEARN_MORE}")
    idle_s = min(last.still_s for last in seen)
    how = "It was working until it ended"
    if "working" not in states:
        how = (
            f"Its GPUs had been idle for {duration(idle_s)} when it ended"
            if idle_s
            else "It was idle when it ended"
        )
    return EndReason(kind="no-fault", text=f"{how}, and wavewatch saw no fault: {_LEARN_MORE}")
