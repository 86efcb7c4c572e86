"""Decides which server to call, and with which token."""

import os
import re
import shlex
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlsplit

from wavewatch.cli.client import saved
from wavewatch.cli.client.api import Api
from wavewatch.cli.options import UsageError, default_data

_USUAL_URL = "http://127.0.0.1:8470"
_MAKE_ONE = "An admin makes a token on the server's Tokens page, or with `wavewatch token create`"


def connect(arguments: Namespace) -> Api:
    login = chosen_login(arguments)
    advice = (
        f"The token is from {token_source(arguments)}" if arguments.token else how_to_log_in(login.server)
    )
    return open_api(login.server, login.token, login.ca_path, advice)


def chosen_login(arguments: Namespace) -> saved.Login:
    """A flag or its variable comes first. What is saved counts only for the server that it was saved for."""
    url = server_url(arguments.server) if arguments.server else None
    login = None if url and arguments.token and not url.startswith("https:") else saved.load()
    if url is None:
        if login is None:
            raise UsageError(f"no server is set. {how_to_log_in(None)}")
        url = server_url(login.server)
    own = login if login and login.server == url else None
    token = arguments.token or (own and own.token)
    if not token:
        other = f" The saved one is for {login.server}, and goes to no other server." if login else ""
        raise UsageError(f"there is no token for {url}.{other} {how_to_log_in(url)}")
    saved_ca_file = own.ca_file if own else None
    return saved.Login(url, token, str(arguments.ca_file) if arguments.ca_file else saved_ca_file)


def open_api(url: str, token: str, ca_file: Path | None, token_advice: str) -> Api:
    if not re.fullmatch(r"[!-~]{1,1000}", token.strip()):
        raise UsageError("that is no token: a token is one word, which starts with ww_")
    if ca_file:
        from wavewatch.cli.tls import trust_authority

        trust_authority(ca_file, url)
    return Api(url, token.strip(), token_advice)


def token_source(arguments: Namespace) -> str:
    return "WAVEWATCH_TOKEN" if arguments.token == os.environ.get("WAVEWATCH_TOKEN") else "--token"


def server_url(text: str) -> str:
    """One spelling for each server. The error never quotes the text, which may hold a secret."""
    problem = UsageError("the server's address must look like http://HOST:8470 or https://HOST, with no more")
    try:
        parts = urlsplit(text.strip())
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise problem from None
    extras = (
        parts.query or parts.fragment or "@" in parts.netloc or port == 0 or not text.strip().isprintable()
    )
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host) or extras:
        raise problem
    host = f"[{host}]" if ":" in host else host
    host += "" if port in (None, 443 if parts.scheme == "https" else 80) else f":{port}"
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/api/v1')}"


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def how_to_log_in(url: str | None) -> str:
    """It ends with the command, to copy. Where a server keeps its database here, that makes the token too."""
    data = Path(os.environ.get("WAVEWATCH_DATA") or default_data())
    folders = (data / "demo", data) if url is None or is_local(url) else ()
    for folder in folders:
        if os.access(folder / "wavewatch.db", os.W_OK):
            flag = "" if folder == data else f" --data {shlex.quote(str(folder))}"
            where = "" if url else ", if it has the usual port"
            login = f"wavewatch login {shlex.quote(url or _USUAL_URL)}"
            create = f"wavewatch token create --role operator{flag}"
            return f"For this machine's server{where}, run: {create} | {login}"
    return f"{_MAKE_ONE}. Then run: wavewatch login {shlex.quote(url or 'URL')}"


def repeated_flags(arguments: Namespace) -> str:
    """What a suggested command needs to reach the same server. It never shows the token."""
    given = {"server": arguments.server, "ca-file": arguments.ca_file, "token": arguments.token}
    return "".join(
        f" --{flag} {'TOKEN' if flag == 'token' else shlex.quote(str(value))}"
        for flag, value in given.items()
        if value and str(value) != os.environ.get(f"WAVEWATCH_{flag.upper().replace('-', '_')}")
    )
