"""Runs the detectors on one node's view, and makes a report for each subject."""

from collections import defaultdict

from wavewatch.app.incidents.schemas import SuspectRank
from wavewatch.app.judging.node_view import GatheredNode, scope_of, with_job
from wavewatch.app.judging.reports import JobFacts, Report
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.diagnosis.detection import Finding, Level, check_node, worst_of
from wavewatch.diagnosis.views import NodeRank


def reports_of(node: GatheredNode, rules: RuleSet) -> list[Report]:
    """All that is wrong with one GPU is one incident."""
    by_subject: dict[str, list[Finding]] = defaultdict(list)
    for finding in (each for each in check_node(node.view) if each.level != Level.NOTE):
        name = finding.device or ("driver" if finding.kind == "gpu" else finding.check)
        by_subject[f"{scope_of(node.id)}:{name}"].append(finding)
    return [_report(node, rules, subject, worst_of(found)) for subject, found in sorted(by_subject.items())]


def _report(node: GatheredNode, rules: RuleSet, subject: str, finding: Finding) -> Report:
    view, rank, target = (
        node.view,
        next(iter(finding.affected), None),
        with_job(node.target, finding.rules_of),
    )
    card = view.gpus.get(finding.device or "")
    report = Report(subject, scope_of(node.id), node.origin, finding, rules, target, node=view.name)
    if card:
        report = report._replace(gpu=card.identity, gpu_model=card.model)
    if rank is None:
        return report
    process, card = rank.process, card or view.gpus.get(next(iter(rank.pci_addresses), ""))
    suspect = SuspectRank(
        node=view.name,
        pid=process.pid,
        rank=process.rank,
        gpu=card.identity if card else None,
        gpu_index=card.index if card else None,
    )
    affected = tuple(sorted({each.job_id for each in finding.affected}))
    return report._replace(job=_job_facts(rank), suspect=suspect, affected=affected)


def _job_facts(rank: NodeRank) -> JobFacts:
    process = rank.process
    return JobFacts(
        rank.job_id, rank.job_name, process.user, process.account, process.namespace, process.workload
    )
