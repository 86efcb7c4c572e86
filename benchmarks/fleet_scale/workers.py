"""A Redis and one `wavewatch worker`, for an installation on PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.fleet_scale import programs
from benchmarks.fleet_scale.installation import Site


class Workers(NamedTuple):
    options: tuple[str, ...]  # for `Site.serve`
    worker: programs.Program
    redis: programs.Program

    def cpu_s(self) -> float:
        return self.worker.cpu_s() + self.redis.cpu_s()

    def memory_bytes(self) -> int:
        return self.worker.memory_bytes() + self.redis.memory_bytes()


@contextmanager
def workers(site: Site, *options: str) -> Iterator[Workers]:
    """Give it the server's other options: a worker with different settings gets no work."""
    settings = site.context.settings
    if not settings.database_url:
        raise ValueError("workers need PostgreSQL")
    with programs.redis(settings.data / "redis") as redis:
        options = (*options, "--broker-url", f"redis://127.0.0.1:{redis.port}/0")
        with programs.worker(settings.data, settings.database_url, *options) as worker:
            yield Workers(options, worker, redis)
            if "Workers do the background work" not in (settings.data / "log").read_text():
                raise RuntimeError("the server has never heard from the worker")
