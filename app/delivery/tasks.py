from wavewatch.app.delivery import sending, service
from wavewatch.app.work.queue import Task

TASKS = (
    Task(service.DELIVER, sending.deliver, lane="deliver", lease_s=sending.LEASE_S),
    Task("resend-alerts", service.resend_alerts, lane="deliver", standing=True),
)
