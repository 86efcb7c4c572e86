"""Receive the agents' data, and serve the pages and the API."""

import os
import re
import socket
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

from wavewatch.app.core.settings import TIMING_OPTIONS, InvalidSetting, Option, Settings, flag_of
from wavewatch.cli.options import Options, UsageError, number
from wavewatch.cli.streams import say
from wavewatch.diagnosis.timings import Timings

if TYPE_CHECKING:
    from wavewatch.app.core.context import Context

_FIELDS = {each.name: each for each in fields(Settings) if "option" in each.metadata}
_KEYS = ("secret_key", "secret_key_file")


def add_options(options: Options) -> None:
    add_database_options(options)
    add_address_options(options)
    add_key_options(options)
    for name, each in _FIELDS.items():
        if name not in ("database_url", "public_url", *_KEYS):
            _add(options, name, each.metadata["option"], each.type, each.default)
    for name, option in TIMING_OPTIONS.items():
        _add(options, name, option, float, getattr(Timings(), f"{name}_s"))


def add_database_options(options: Options) -> None:
    options.data()
    _add(options, "database_url", _FIELDS["database_url"].metadata["option"])


def add_key_options(options: Options) -> None:
    for name in _KEYS:
        _add(options, name, _FIELDS[name].metadata["option"], _FIELDS[name].type)


def add_address_options(options: Options) -> None:
    options.value("--host", "ADDRESS", "where to listen; 0.0.0.0 lets other machines in", "127.0.0.1")
    options.value("--port", "N", "the port; 0 takes a free one", 8470, number(0, 65535, int))
    _add(options, "public_url", _FIELDS["public_url"].metadata["option"])  # its default follows those two


def add_tls_options(options: Options) -> None:
    """For a command that takes none of the server's other options."""
    for name in ("tls_cert", "tls_key"):
        _add(options, name, _FIELDS[name].metadata["option"], _FIELDS[name].type)


def _add(options: Options, name: str, option: Option, kind: Any = str, default: Any = None) -> None:
    flag = flag_of(name)
    if kind is bool:
        options.switch(flag, option.about)
    elif get_origin(kind) is tuple:
        options.listed(flag, option.metavar, option.about)
    elif option.limits:
        options.value(flag, option.metavar, option.about, default, number(*option.limits, kind))
    else:
        options.value(flag, option.metavar, option.about, default, Path if kind == Path | None else str)


def checked_settings(**given: Any) -> Settings:
    try:
        return Settings(**given)
    except InvalidSetting as error:
        raise UsageError(str(error)) from error


def database_settings(arguments: Namespace) -> Settings:
    keys = {name: value for name in _KEYS if (value := getattr(arguments, name, None))}
    return checked_settings(data=arguments.data, database_url=arguments.database_url or None, **keys)


def server_settings(arguments: Namespace, default_url: str) -> Settings:
    from wavewatch.app.delivery.senders.apprise import check_url

    given: dict[str, Any] = {}
    for name, each in _FIELDS.items():
        value = getattr(arguments, name)
        if isinstance(value, list) and each.metadata["option"].metavar == "URL":
            value = _whole(value)
        if value != "":
            given[name] = value
    given["public_url"] = (arguments.public_url or default_url).rstrip("/")
    has_roles = arguments.oidc_admin or arguments.oidc_operator or arguments.oidc_viewer
    has_limited_roles = arguments.oidc_limited_operator or arguments.oidc_limited_viewer
    sso = (arguments.oidc_issuer, arguments.oidc_client_id, has_roles or has_limited_roles)
    if any(sso) and not all(sso):
        raise UsageError(
            "single sign-on needs --oidc-issuer, --oidc-client-id, "
            "and one of --oidc-admin, --oidc-operator and --oidc-viewer, or a limited role"
        )
    for url in given["apprise"]:
        try:
            check_url(url)
        except ValueError as error:
            raise UsageError(f"--apprise: {error}") from error
    timings = Timings(**{f"{name}_s": getattr(arguments, name) for name in TIMING_OPTIONS})
    return checked_settings(data=arguments.data, timings=timings, **given)


def open_context(settings: Settings) -> "Context":
    import logging

    logging.getLogger("alembic").setLevel(logging.WARNING)  # it logs while it is imported

    from alembic.util import CommandError
    from sqlalchemy.exc import SQLAlchemyError

    from wavewatch.app.core.context import Context

    try:
        return Context(settings)
    except CommandError as error:
        raise UsageError(f"the database was written by a newer wavewatch: {error}") from error
    except (OSError, SQLAlchemyError) as error:
        raise UsageError(f"cannot open the database: {getattr(error, 'orig', error)}") from error


def open_accounts(arguments: Namespace) -> "Context":
    """With a mistyped --data, a token or user would go to a database that no server reads."""
    settings = database_settings(arguments)
    is_new = not settings.database_url and not os.path.lexists(settings.data / "wavewatch.db")
    context = open_context(settings)
    if is_new:
        say(f"wavewatch: made a new database in {settings.data}. If your server has one, give its --data")
    return context


def open_listener(arguments: Namespace) -> socket.socket:
    from wavewatch.app.server.serving import listen

    try:
        return listen(arguments.host, arguments.port)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {arguments.host}, port {arguments.port}: {error.strerror}"
        ) from error


def prepare(arguments: Namespace) -> "tuple[Context, socket.socket]":
    listener = open_listener(arguments)
    return open_context(server_settings(arguments, own_url(arguments, listener))), listener


def own_url(arguments: Namespace, listener: socket.socket) -> str:
    from wavewatch.app.server.serving import local_url

    return local_url(listener).replace("http:", "https:" if arguments.tls_cert else "http:", 1)


def check_tls(arguments: Namespace) -> None:
    """Fails on an unusable certificate or key before anything starts."""
    from wavewatch.cli.tls import server_context

    server_context(arguments.tls_cert, arguments.tls_key)


def _whole(pieces: list[str]) -> list[str]:
    """A list is split at its commas, but an address can hold some too: mailto://host?to=ann,bob."""
    urls: list[str] = []
    for piece in pieces:
        if urls and "?" in urls[-1] and not re.match(r"[A-Za-z0-9+]+://", piece):
            urls[-1] += f",{piece}"
        else:
            urls.append(piece)
    return urls


def serve(context: "Context", listener: socket.socket, first_page: str = "") -> int:
    import signal

    from wavewatch.app.access.service import has_admin_user, sign_in_link
    from wavewatch.app.server.serving import make_server
    from wavewatch.app.server.web import build_app
    from wavewatch.cli.tls import server_context

    server = make_server(build_app(context))
    server.config.load()
    server.config.ssl = server_context(context.settings.tls_cert, context.settings.tls_key)
    if has_admin_user(context):
        print(f"Sign in at {context.settings.public_url}/sign-in", flush=True)
    else:
        print(f"Sign in, once, at {sign_in_link(context, first_page)}", flush=True)
    # uvicorn raises the signal again when it has shut down, which must not cut the caller's clean-up short.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, server.handle_exit)
    server.run([listener])
    return 0


def run(arguments: Namespace) -> int:
    check_tls(arguments)
    return serve(*prepare(arguments))
