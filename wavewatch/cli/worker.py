"""Do the servers' background work: diagnosis, delivery, compaction and retention."""

from argparse import Namespace

from wavewatch.cli import server
from wavewatch.cli.options import Options, UsageError


def add_options(options: Options) -> None:
    server.add_options(options)  # all of them, so that one file of settings serves both


def run(arguments: Namespace) -> int:
    from wavewatch.app.work.runner import check_broker
    from wavewatch.app.work.worker import work_until_stopped

    if not arguments.broker_url:
        raise UsageError("a worker needs --database-url and --broker-url, as the servers have them")
    try:
        check_broker(arguments.broker_url, (arguments.database_url or "").startswith("postgres"))
    except ValueError as error:
        raise UsageError(f"--broker-url: {error}") from error
    # A worker listens nowhere, and must not take the port of a server beside it.
    apart = {"host": "127.0.0.1", "port": 0}
    apart["public_url"] = arguments.public_url or f"http://127.0.0.1:{arguments.port}"
    context, listener = server.prepare(Namespace(**vars(arguments) | apart))
    listener.close()
    try:
        return work_until_stopped(context)
    except PermissionError as error:
        raise UsageError(f"cannot write to {arguments.data}: {error.strerror}") from error
