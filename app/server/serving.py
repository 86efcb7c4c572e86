"""Runs the web application on uvicorn."""

import contextlib
import functools
import gc
import resource
import socket
import sys
from typing import Any

import uvicorn

from wavewatch.app.server.admission import Admission
from wavewatch.app.server.pulse_protocol import PulseProtocol
from wavewatch.app.server.web import WebApp
from wavewatch.heap import keep_one_heap

_KEEP_ALIVE_S = 75  # longer than a pulse's interval, or each pulse would open a connection
_BACKLOG = 4096


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # each connection inherits it
    if hasattr(socket, "TCP_KEEPIDLE"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEP_ALIVE_S)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def make_server(app: WebApp) -> uvicorn.Server:
    _allow_many_connections()
    admission = Admission(app.asgi)
    protocol: Any = functools.partial(PulseProtocol, app.pulses, admission)
    config = uvicorn.Config(
        admission,
        interface="asgi3",
        lifespan="on",
        http=protocol,
        ws="none",
        backlog=_BACKLOG,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=5,
    )
    keep_one_heap()
    sys.setswitchinterval(0.0005)  # a commit waits this long for a busy thread after each of its statements
    gc.set_threshold(20_000)  # waiting requests are no garbage, and are soon gone by themselves
    gc.freeze()  # a full collection stops every thread, and need not walk what the imports made
    return uvicorn.Server(config)


def _allow_many_connections() -> None:
    """Each node holds one open, and the usual limit of 1,024 files would stop at 8,000 GPUs."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
