"""Take the agents' pushes, and serve the pages and the API."""

import re
import socket
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavewatch.cli.options import Options, UsageError, number, seconds

if TYPE_CHECKING:
    from wavewatch.app.core.context import Context


def add_options(options: Options) -> None:
    add_database_options(options)
    options.value("--broker-url", "URL", "Redis, to hand background work to `wavewatch worker`")
    options.value("--host", "ADDRESS", "where to listen; 0.0.0.0 lets other nodes in", "127.0.0.1")
    options.value("--port", "N", "the port; 0 takes a free one", 8470, number(0, 65535, int))
    options.value("--public-url", "URL", "this server's address in links")
    options.listed("--webhook", "URL", "where to post an incident when it pages, and when it resolves")
    options.value("--webhook-secret", "SECRET", "signs those posts")
    options.listed("--alertmanager", "URL", "an Alertmanager; name each replica")
    options.listed("--slack", "URL", "a Slack incoming webhook")
    options.listed("--pagerduty", "KEY", "a PagerDuty routing key")
    options.value("--pagerduty-url", "URL", "PagerDuty's Events API, if not the one in the US")
    options.listed("--apprise", "URL", "mail or any other service, by its Apprise address")
    options.switch("--dcgm-names", "also serve dcgm-exporter's series at /metrics")
    options.listed("--collective", "PATTERN", "one more kernel name that waits for a peer by design")
    options.value(
        "--suspect-after", "SECONDS", "a stall this long opens an incident", 30, number(0.1, 86_400)
    )
    options.value("--page-after", "SECONDS", "a stall this long pages, even with no capture", 300, seconds)
    options.value("--rules", "FILE", "rules and silences that are kept in a file", kind=Path)
    options.value("--keep-metrics-days", "DAYS", "how long gauges are kept", 7, number(0.05, 90))


def add_database_options(options: Options) -> None:
    options.data()
    options.value("--database-url", "URL", "PostgreSQL, in place of SQLite in the data folder")


def open_context(arguments: Namespace, **settings: Any) -> "Context":
    import logging

    logging.getLogger("alembic").setLevel(logging.WARNING)  # it logs while it is imported

    from alembic.util import CommandError
    from pydantic import ValidationError
    from sqlalchemy.exc import SQLAlchemyError

    from wavewatch.app.core.context import Context
    from wavewatch.app.core.settings import Settings

    try:
        return Context(Settings(data=arguments.data, database_url=arguments.database_url, **settings))
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"--{str(first['loc'][0]).replace('_', '-')}: {reason}") from error
    except CommandError as error:
        raise UsageError(f"the database was written by a newer wavewatch: {error}") from error
    except (OSError, SQLAlchemyError) as error:
        raise UsageError(f"cannot open the database: {getattr(error, 'orig', error)}") from error


def prepare(arguments: Namespace) -> "tuple[Context, socket.socket]":
    from wavewatch.app.core.serving import listen, local_url
    from wavewatch.diagnosis.collectives import COLLECTIVES
    from wavewatch.diagnosis.timings import Timings

    try:
        listener = listen(arguments.host, arguments.port)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {arguments.host}, port {arguments.port}: {error.strerror}"
        ) from error
    context = open_context(
        arguments,
        public_url=(arguments.public_url or local_url(listener)).rstrip("/"),
        broker_url=arguments.broker_url,
        **_delivery_settings(arguments),
        dcgm_names=arguments.dcgm_names,
        collectives=(*COLLECTIVES, *arguments.collective),
        timings=Timings(suspect_after_s=arguments.suspect_after, page_after_s=arguments.page_after),
        rules=arguments.rules,
        keep_metrics_days=arguments.keep_metrics_days,
    )
    return context, listener


def _delivery_settings(arguments: Namespace) -> dict[str, Any]:
    from wavewatch.app.core.settings import PAGERDUTY_URL
    from wavewatch.app.delivery.senders.apprise import check_url

    urls = {
        kind: _whole(getattr(arguments, kind)) for kind in ("webhook", "alertmanager", "slack", "apprise")
    }
    for url in urls["apprise"]:
        try:
            check_url(url)
        except ValueError as error:
            raise UsageError(f"--apprise: {error}") from error
    return urls | {
        "webhook_secret": arguments.webhook_secret,
        "pagerduty": arguments.pagerduty,
        "pagerduty_url": arguments.pagerduty_url or PAGERDUTY_URL,
    }


def _whole(pieces: list[str]) -> list[str]:
    """A list is split at its commas, but an address can hold some too: mailto://host?to=ann,bob."""
    urls: list[str] = []
    for piece in pieces:
        if urls and "?" in urls[-1] and not re.match(r"[A-Za-z0-9+]+://", piece):
            urls[-1] += f",{piece}"
        else:
            urls.append(piece)
    return urls


def serve(context: "Context", listener: socket.socket) -> int:
    import signal

    from wavewatch.app.access.service import sign_in_link
    from wavewatch.app.core.serving import make_server
    from wavewatch.app.core.web import build_app

    server = make_server(build_app(context))
    print(f"Sign in, once, at {sign_in_link(context)}", flush=True)
    # uvicorn raises the signal again when it has shut down, which must not cut the caller's clean-up short.
    for sign in (signal.SIGINT, signal.SIGTERM):
        signal.signal(sign, server.handle_exit)
    server.run([listener])
    return 0


def run(arguments: Namespace) -> int:
    return serve(*prepare(arguments))
