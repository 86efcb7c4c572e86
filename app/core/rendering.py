"""Turns a template and its values into a page.

A `pages.py` offers a `router`, and may offer NAV. Its route returns `render(...)` of a template that extends
`base.html` and imports `macros.html`. The filters are in `filters.py`. Inline scripts and styles do not run.
"""

import functools
from importlib.resources import files
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup
from starlette.types import Receive, Scope, Send

from wavewatch import __version__
from wavewatch.app.core.features import modules_named
from wavewatch.app.core.filters import FILTERS
from wavewatch.app.core.roles import Caller, Role


class Nav(NamedTuple):
    """An entry of the navigation. A feature lists its own as NAV, in its pages.py."""

    label: str
    path: str
    order: int = 100  # from 100 on, an entry stands in the second group
    role: Role = "viewer"
    shown_to: Literal["unlimited", "limited", "both"] = "unlimited"

    def is_for(self, caller: Caller | None) -> bool:
        if self.shown_to not in ("both", "limited" if caller and caller.scope.limited else "unlimited"):
            return False
        return self.role == "viewer" or (caller is not None and caller.has_role(self.role))


def render(
    request: Request, caller: Caller | None, template: str, /, status: int = 200, **values: Any
) -> HTMLResponse:
    html = fragment(request, caller, template, **values)
    return HTMLResponse(html.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def fragment(request: Request, caller: Caller | None, template: str, /, **values: Any) -> Markup:
    """Each template also gets `request`, `me` (the caller), `now`, `navigation` and `link`."""
    common = {
        "request": request,
        "me": caller,  # Jinja keeps the name `caller` for itself
        "now": request.app.state.context.now(),
        "navigation": [entry for entry in _navigation() if entry.is_for(caller)],
        "link": functools.partial(_link, request),
    }
    return Markup(environment().get_template(template).render(common | values))


class _Redirect(RedirectResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if is_sent_by_script(Request(scope)):
            self.status_code = 204  # fetch() would follow a 303 itself, and the page would be made twice
            del self.headers["content-length"]
        await super().__call__(scope, receive, send)


def redirect(path: str) -> RedirectResponse:
    """The answer to a form: the browser follows it with GET."""
    return _Redirect(path, 303)


def is_sent_by_script(request: Request) -> bool:
    """By static/forms.js."""
    return "wavewatch-form" in request.headers


@functools.cache
def environment() -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("wavewatch") / "templates")),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(FILTERS)
    jinja.globals["version"] = __version__
    return jinja


@functools.cache
def _navigation() -> list[Nav]:
    entries: list[Nav] = []
    for module in modules_named("pages"):
        offered = getattr(module, "NAV", ())
        entries += [offered] if isinstance(offered, Nav) else offered
    return sorted(entries, key=lambda entry: entry.order)


def _link(request: Request, **changes: object) -> str:
    """This page's address with some parameters changed. None removes one."""
    parameters = {**request.query_params, **changes}
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    path: str = request.scope["raw_path"].decode("latin-1")
    return f"{path}?{query}" if query else path
