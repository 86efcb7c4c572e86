from wavewatch.app.delivery import service
from wavewatch.app.work.queue import Task

TASKS = (Task(service.DELIVER, service.deliver, lane="deliver", lease_s=60),)
