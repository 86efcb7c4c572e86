from wavewatch.app.incidents import job_judge, node_judge
from wavewatch.app.incidents.triggers import JUDGE_JOB, JUDGE_NODE
from wavewatch.app.work.queue import Task

TASKS = (
    Task(JUDGE_JOB, job_judge.judge),
    Task(JUDGE_NODE, node_judge.judge),
    Task("find-silent-nodes", node_judge.find_silent_nodes, standing=True),
)
