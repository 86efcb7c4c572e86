"""A job's finding, as the reconciler takes it."""

from wavewatch.app.incidents.schemas import SuspectRank
from wavewatch.app.jobs.ranks import JobRecord
from wavewatch.app.judging.job_view import GatheredJob
from wavewatch.app.judging.reports import JobFacts, Report, pack
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.diagnosis.action_guards import on_hang
from wavewatch.diagnosis.detection import Finding


def job_report(job: JobRecord, scope: str, gathered: GatheredJob, rules: RuleSet, finding: Finding) -> Report:
    ranks = gathered.view.ranks
    rank = None if finding.suspect is None else ranks[finding.suspect]
    suspect = (
        None
        if rank is None
        else SuspectRank(
            node=rank.node,
            pid=rank.process.pid,
            rank=rank.process.rank,
            gpu=rank.gpu,
            gpu_index=rank.gpu_index,
        )
    )
    facts = JobFacts(job.id, job.name, job.user, job.account, job.namespace, job.workload)
    where = finding.suspect_node, rank.gpu if rank else None
    report = Report(scope, scope, job.origin, finding, rules, gathered.target, facts, *where, suspect)
    wish = on_hang(ranks, rules.effective(gathered.target).effects.on_hang)
    return report._replace(ranks=pack(ranks), on_hang=wish)
