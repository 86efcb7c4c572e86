"""A diagnosis as a tree for the terminal."""

from rich.console import Group
from rich.tree import Tree

from wavewatch.cli.node_tree import SEVERITY_STYLES, add_event, add_gpu
from wavewatch.cli.output import line, show
from wavewatch.diagnosis.labels import action_label, cause_label
from wavewatch.diagnosis.wording import WAVE_IS_WARP, count, ranges
from wavewatch.model.causes import Cause
from wavewatch.model.common import triple_text
from wavewatch.model.findings import Findings
from wavewatch.model.places import Frame, Place
from wavewatch.model.probes import StackBranch
from wavewatch.model.sources import SourceFile
from wavewatch.model.verdicts import Diagnosis, DispatchDiagnosis, QueueGroupDiagnosis, Suspect

_COLOURS = {"faulted": "red", "stuck": "red", "waiting": "yellow", "polling": "yellow", "unknown": "default"}
_SHOWN_SUSPECTS = 8
_SHOWN_PLACES = 10
_SHOWN_UNREAD = 10
_SHOWN_FINDINGS = 16
_SOURCE_LINES = 4
_LONGEST_NAME = 300
_ROLES = {"first": "first failure", "lead": "leads", "evidence": "evidence", "echo": "what followed"}


def print_diagnosis(diagnosis: Diagnosis, findings: Findings) -> None:
    origin = None if diagnosis.origin == "native" else (f"({diagnosis.origin})", "magenta")
    root = Tree(line(_verdict(diagnosis.verdict), diagnosis.summary, origin))
    if cause := diagnosis.cause:
        root.add(line(("cause", "bold"), cause_label(cause), _culprits(cause)))
        root.add(line(("what to do", "bold"), action_label(cause.action)))
    _add_claims(root, diagnosis)
    _add_findings(root, diagnosis)
    for index, process in enumerate(diagnosis.processes):
        title = (", ".join(process.sources) or "capture", "bold")
        mark = ("suspect", "bold red") if process.suspect else None
        branch = root.add(line(title, count(process.look_count, "snapshot"), _verdict(process.verdict), mark))
        places = {place.pc: place for look in findings.series[index].looks for place in look.places}
        for dispatch in diagnosis.dispatches:
            if dispatch.process == index:
                _add_dispatch(branch, dispatch, places, findings.source_files)
    if any(look.vendor == "nvidia" and look.dispatches for each in findings.series for look in each.looks):
        root.add(line((WAVE_IS_WARP, "dim")))
    for queues in (*diagnosis.queue_groups, *diagnosis.queues):
        _add_queues(root, queues)
    for event in diagnosis.events:
        add_event(root, event)
    for gpu in diagnosis.gpus:
        add_gpu(root, gpu)
    for stack in diagnosis.stacks:
        _add_stack(root, stack)
    for note in diagnosis.notes:
        root.add(line(("note", "yellow"), note))
    if diagnosis.collect:
        branch = root.add(line(("next time", "bold")))
        for text in diagnosis.collect:
            branch.add(line(text))
    unread = sorted(diagnosis.unread, key=lambda each: each.skipped)
    for each in unread[:_SHOWN_UNREAD]:
        root.add(
            line(("skipped", "dim") if each.skipped else ("not read", "red"), each.file, (each.reason, "dim"))
        )
    if len(unread) > _SHOWN_UNREAD:
        root.add(line((f"and {count(len(unread) - _SHOWN_UNREAD, 'more file')}, which --json lists", "dim")))
    show(root)


def _culprits(cause: Cause) -> str:
    names = []
    for each in cause.suspects[:_SHOWN_SUSPECTS]:
        parts = (
            each.rank is not None and f"rank {each.rank}",
            each.pid and f"pid {each.pid}",
            each.node,
            each.pci_address,
        )
        names.append(", ".join(part for part in parts if part))
    names += [f"{len(cause.suspects) - _SHOWN_SUSPECTS} more"] * (len(cause.suspects) > _SHOWN_SUSPECTS)
    place = f"{cause.file}:{cause.line}" if cause.file and cause.line else ""
    return "  ".join(filter(None, ("; ".join(filter(None, names)), place)))


def _add_claims(tree: Tree, diagnosis: Diagnosis) -> None:
    for role, title in _ROLES.items():
        claims = [each for each in diagnosis.claims if each.role == role]
        branch = tree.add(line((title, "bold red" if role == "first" else "bold"))) if claims else tree
        for claim in claims:
            source = claim.file and claim.file + (f":{claim.line}" if claim.line else "")
            quote = [line((claim.quote, "dim"))] if claim.quote and role != "echo" else []
            branch.add(Group(line(claim.text, (source or "", "cyan")), *quote))


def _add_findings(tree: Tree, diagnosis: Diagnosis) -> None:
    """A kernel log's findings are left out, since its events are listed."""
    found = [each for each in diagnosis.findings if each.check.startswith("gpu-")]
    branch = tree.add(line(("findings", "bold"))) if found else tree
    for each in found[:_SHOWN_FINDINGS]:
        title = line((each.severity, SEVERITY_STYLES[each.severity]), (each.check, "bold"), each.summary)
        branch.add(Group(title, *(line((text, "dim")) for text in each.evidence)))
    if more := len(found[_SHOWN_FINDINGS:]):
        branch.add(line((f"and {count(more, 'more finding')}, which --json lists", "dim")))


def _add_stack(tree: Tree, stack: StackBranch) -> None:
    alone = stack.has_suspect and stack.rank_count == 1
    title = line((stack.ranks, "bold"), ("suspect", "bold red") if alone else None)
    frames = (
        line((text, "cyan" if own else "dim")) for text, own in zip(stack.frames, stack.own, strict=True)
    )
    branch = tree.add(Group(title, *frames))
    for inner in stack.branches:
        _add_stack(branch, inner)


def _verdict(verdict: str) -> tuple[str, str]:
    return verdict.upper(), f"bold {_COLOURS.get(verdict, 'green')}"


def _name(name: str | None) -> str:
    name = name or "unnamed"
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"


def _add_dispatch(
    tree: Tree, dispatch: DispatchDiagnosis, places: dict[str | None, Place], sources: tuple[SourceFile, ...]
) -> None:
    title = (_name(dispatch.kernel), "bold")
    branch = tree.add(
        line(_verdict(dispatch.verdict), title, count(dispatch.wave_count, "wave"), dispatch.gpu)
    )
    sizes = {
        "grid": dispatch.grid_size,
        "cluster": dispatch.cluster_size,
        "workgroup": dispatch.workgroup_size,
    }
    if known := [f"{name} {triple_text(size)}" for name, size in sizes.items() if size]:
        branch.add(line(("work-items", "dim"), ", ".join(known)))
    branch.add(line(("evidence", "dim"), "; ".join(dispatch.evidence)))
    for group in dispatch.places[:_SHOWN_PLACES]:
        branch.add(
            line(count(group.wave_count, "wave"), group.state, group.label, (_name(group.function), "dim"))
        )
    if unlisted := dispatch.wave_count - sum(group.wave_count for group in dispatch.places[:_SHOWN_PLACES]):
        branch.add(line(f"and {count(unlisted, 'wave')} at other places"))
    for number, suspect in enumerate(dispatch.suspects[:_SHOWN_SUSPECTS]):
        suspect_branch = branch.add(
            line(("suspect", "bold red"), _position(suspect), (suspect.reason, "dim"))
        )
        if number == 0:
            _add_code(suspect_branch, suspect, places.get(suspect.pc))
            _add_source(suspect_branch, suspect, sources)
    if dispatch.suspect_count > _SHOWN_SUSPECTS:
        branch.add(line(f"and {count(dispatch.suspect_count - _SHOWN_SUSPECTS, 'more suspect')}"))


def _position(suspect: Suspect) -> str:
    text = f"wave {suspect.wave}" if suspect.wave is not None else "a wave"
    if suspect.slot is not None and None in (suspect.wave, suspect.workgroup):
        text += f" with id {suspect.slot}"
    text += f" of workgroup {triple_text(suspect.workgroup)}" if suspect.workgroup else ""
    text += f" in cluster {triple_text(suspect.cluster)}" if suspect.cluster else ""
    lanes = "lanes" if suspect.lanes[1:] else "lane"
    return text + (f", {lanes} {ranges(suspect.lanes)}" if suspect.lanes else "")


def _add_code(tree: Tree, suspect: Suspect, place: Place | None) -> None:
    for depth, frame in enumerate(suspect.call_stack):
        tree.add(line((f"#{depth}", "dim"), _name(frame.function), (_source(frame), "cyan")))
    for instruction in place.instructions if place else ():
        here = instruction.address == suspect.pc
        text = f"{'=>' if here else '  '} {instruction.address}  {instruction.text or instruction.encoding}"
        tree.add(line((text, "bold" if here else "dim")))


def _add_source(tree: Tree, suspect: Suspect, sources: tuple[SourceFile, ...]) -> None:
    for source in (each for each in sources if each.file == suspect.file):
        doubt = source.mismatch and (f"may not match the binary: {source.mismatch}", "yellow")
        rows = (
            line(
                (f"=> {number:5}  {text}", "bold")
                if number == suspect.line
                else (f"   {number:5}  {text}", "dim")
            )
            for number, text in source.lines.items()
            if abs(number - (suspect.line or 0)) <= _SOURCE_LINES
        )
        tree.add(Group(line(("source", "bold"), (source.file, "cyan"), doubt), *rows))


def _source(frame: Frame) -> str:
    where = f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.pc or ""
    return where + (" (inlined)" if frame.inlined else "")


def _add_queues(tree: Tree, judged: QueueGroupDiagnosis) -> None:
    branch = tree.add(line(_verdict(judged.verdict), judged.summary))
    for queue in judged.queues if judged.primary is not None else ():
        role = "primary" if queue.position == 0 else f"position {queue.position}"
        branch.add(line(f"queue {queue.id}", role, queue.kind, (", ".join(queue.states), "dim")))
