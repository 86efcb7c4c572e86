"""The command that adds a node, and the nodes that have just joined."""

import shlex
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from wavewatch.app.access.callers import Admin, Viewer
from wavewatch.app.accounts import shown_once
from wavewatch.app.accounts.tokens import IssuedToken, issue
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.rendering import render
from wavewatch.app.core.roles import Caller
from wavewatch.app.nodes.tables import REFUSAL_LIFE_S, nodes

router = APIRouter()
_RECENT_S = 1800
_MOST_SHOWN = 10
_INSTALLED_AT = "/opt/wavewatch-agent"


@router.get("/add-node")
def add_node_page(request: Request, context: Current, caller: Viewer) -> Response:
    return shown_once.show(request, context, caller, partial(joining_page, request, context, caller))


@router.post("/add-node")
def make_agent_token(request: Request, context: Current, caller: Admin) -> Response:
    issued = issue(context, caller.name, "agent", "agent", None)
    page = partial(joining_page, request, context, caller)
    return shown_once.hand_over(request, caller, issued, "/add-node", page)


def joining_page(
    request: Request, context: Context, caller: Caller, issued: IssuedToken | None = None, empty: bool = False
) -> Response:
    url, now, c = context.settings.public_url, context.now(), nodes.c
    newest = select(c.name, c.enrolled_at).order_by(c.id.desc()).limit(_MOST_SHOWN)
    refused = select(c.name, c.refused_from).where(c.refused_at > now - REFUSAL_LIFE_S).limit(_MOST_SHOWN)
    with context.database.read() as db:
        joined = [row for row in db.execute(newest) if row.enrolled_at > now - _RECENT_S]
        taken = db.execute(refused).all()

    def command(*program: str) -> str:
        """The token is in a variable, since every user of a machine can read its command lines."""
        token = issued.token if issued else "TOKEN"
        return f"WAVEWATCH_TOKEN={token} {shlex.join([*program, 'agent', '--server', url])}"

    install = f"python3 -m venv {_INSTALLED_AT} && {_INSTALLED_AT}/bin/pip install -c constraints.txt ."
    return render(
        request,
        caller,
        "fleet/add_node.html",
        empty=empty,
        has_token=issued is not None,
        command=command(*_own_program()),
        install_command=f"{install} &&\n{command(f'{_INSTALLED_AT}/bin/wavewatch')}",
        loopback=urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost"),
        own_certificate=context.settings.tls_cert is not None,
        joined=joined,
        taken=taken,
    )


def _own_program() -> list[str]:
    """With its whole path, since a virtual environment is seldom on the PATH."""
    script = Path(sys.executable).with_name("wavewatch")
    return [str(script)] if script.is_file() else [sys.executable, "-m", "wavewatch"]
