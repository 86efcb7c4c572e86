"""What servers and workers say through Redis: "work waits" and "I am here". Neither is missed if lost."""

import hashlib
import json
from urllib.parse import urlsplit

from celery import Celery
from pydantic import SecretStr
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from wavewatch import __version__
from wavewatch.app.core.settings import Settings

WAKE = "wavewatch.wake"
ANSWER_LASTS_S = 4
_TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 2}
_MAY_DIFFER = {"data", "database_url", "broker_url", "public_url", "dcgm_names"}


def queue_name(settings: Settings) -> str:
    """It follows from the release and the settings.

    So a worker that lacks a channel, and would judge an incident and tell nobody, is never woken.
    """

    def plain(value: object) -> object:
        if isinstance(value, set | frozenset):
            return list(value)
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

    shared = {name: value for name, value in settings.model_dump().items() if name not in _MAY_DIFFER}
    text = json.dumps([__version__, _unordered(json.loads(json.dumps(shared, default=plain)))])
    return f"wavewatch-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _unordered(value: object) -> object:
    """Also makes 30 and 30.0 alike: one is a default, and the other the same number given as an option."""
    if isinstance(value, dict):
        return {name: _unordered(each) for name, each in value.items()}
    if isinstance(value, list):
        return sorted(map(_unordered, value), key=str)
    return float(value) if isinstance(value, int) else value


class Broker:
    def __init__(self, settings: Settings) -> None:
        assert settings.broker_url
        url = settings.broker_url.get_secret_value()
        self.queue = queue_name(settings)
        self._answer = f"{self.queue}:answer"
        self._redis = Redis.from_url(url, retry=Retry(NoBackoff(), 1), **_TIMEOUTS)
        self.celery = Celery("wavewatch", set_as_current=False)
        tls = {"ssl_cert_reqs": "required"} if urlsplit(url).scheme == "rediss" else None
        self.celery.conf.update(
            broker_read_url=url,  # plain broker_url would give way to a CELERY_BROKER_URL
            broker_write_url=url,
            broker_use_ssl=tls,
            broker_transport_options=_TIMEOUTS | {"max_retries": 0},
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            task_default_queue=self.queue,
            task_ignore_result=True,
            task_publish_retry=False,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=True,  # none runs long
        )

    def wake_a_worker(self, most_waiting: int) -> None:
        if self._redis.llen(self.queue) < most_waiting:  # with no worker, the queue must not grow
            self.celery.send_task(WAKE, ignore_result=True)

    def answer(self) -> None:
        self._redis.set(self._answer, 1, ex=ANSWER_LASTS_S)

    def has_answer(self) -> bool:
        return bool(self._redis.exists(self._answer))
