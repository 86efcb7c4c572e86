from wavewatch.app.captures import intake, requests
from wavewatch.app.work.queue import Task

TASKS = (
    Task(intake.DIAGNOSE, intake.diagnose_capture, lane="diagnose", lease_s=120),
    Task(requests.EXPIRE, intake.expire_request),
)
