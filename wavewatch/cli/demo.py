"""Serve a simulated fleet with an hour of history and open incidents. It needs no GPU."""

import logging
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavewatch.cli import agent, server
from wavewatch.cli.options import Options, UsageError
from wavewatch.private_files import open_private

_LOCK_FILE = "demo.lock"
_KEEP_DAYS = 0.25


def add_options(options: Options) -> None:
    options.data()
    server.add_address_options(options)
    server.add_tls_options(options)
    agent.add_seed_option(options)


def run(arguments: Namespace) -> int:
    server.check_tls(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the folder is removed
    with _own_folder(arguments.data / "demo") as folder:
        logging.info("Simulating the last hour of a fleet, in %s.", folder)
        return _serve(arguments, folder)


def _serve(arguments: Namespace, folder: Path) -> int:
    logging.disable(logging.INFO)  # do not log the simulated past's incidents

    from wavewatch.cli.demo_fleet import DemoFleet

    listener = server.open_listener(arguments)
    # Only these settings, so that no real database, webhook or rule is ever used.
    url = (arguments.public_url or server.own_url(arguments, listener)).rstrip("/")
    tls = {"tls_cert": arguments.tls_cert, "tls_key": arguments.tls_key}
    settings = server.checked_settings(data=folder, public_url=url, keep_metrics_days=_KEEP_DAYS, **tls)
    fleet = DemoFleet(settings, arguments.seed or 0)
    fleet.play_past_hour()
    for name in ("alembic", "wavewatch.audit"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.disable(logging.NOTSET)
    stop = threading.Event()
    simulation = threading.Thread(target=fleet.keep_running, args=(stop,), name="simulation")
    simulation.start()
    try:
        return server.serve(fleet.context, listener, first_page="/")  # no account outlives the demo
    finally:
        stop.set()
        simulation.join()


@contextmanager
def _own_folder(folder: Path) -> Iterator[Path]:
    """It is removed at the end. A folder that the demo did not make is never touched."""
    import fcntl
    import shutil

    try:
        for each in (folder.parent, folder):  # `parents` would make the data folder without that mode
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _LOCK_FILE).exists():
            raise UsageError(f"{folder} holds files that are not the demo's; give another --data")
        lock = open_private(folder / _LOCK_FILE)
    except OSError as error:
        raise UsageError(f"cannot use {folder}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another demo runs in {folder}; give this one another --data") from None
        for stale in folder.glob("wavewatch.db*"):  # left by a demo that was killed
            stale.unlink()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
