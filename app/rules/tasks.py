from wavewatch.app.rules.file import follow
from wavewatch.app.work.queue import Task

TASKS = (Task("follow-rules-file", follow, standing=True, at_start=True),)
