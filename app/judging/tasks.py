from wavewatch.app.judging import alerts, jobs, node_sweep, nodes, pace_sweep, slow_jobs
from wavewatch.app.judging.triggers import ALERT, JUDGE_JOB, JUDGE_NODE, JUDGE_SLOW_JOB
from wavewatch.app.work.queue import Task

TASKS = (
    Task(JUDGE_JOB, jobs.judge),
    Task(JUDGE_NODE, nodes.judge_waiting),
    Task("judge-fleet", node_sweep.judge_troubled, standing=True),
    Task("judge-fleet-for-rules", node_sweep.judge_all, standing=True),
    Task(ALERT, alerts.send_due),
    # In a lane of their own, so that no hang waits for them.
    Task("read-paces", pace_sweep.sweep, lane="pace", standing=True),
    Task(JUDGE_SLOW_JOB, slow_jobs.judge, lane="pace"),
)
