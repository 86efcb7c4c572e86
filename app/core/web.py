"""Puts the web application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from sqlalchemy import select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wavewatch import __version__
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import ErrorBody
from wavewatch.app.core.failures import handle_failures
from wavewatch.app.core.features import modules_named
from wavewatch.app.pulses.endpoint import PULSE_PATH, PulseEndpoint
from wavewatch.app.work.runner import Runner

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


def build_api(context: Context, background: bool = True) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_api: FastAPI) -> AsyncIterator[None]:
        runner = Runner(context)
        if background:
            runner.start()
        yield
        await asyncio.to_thread(runner.stop)

    api = FastAPI(
        title="wavewatch",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    api.state.context = context
    for module in modules_named("routes"):
        api.include_router(module.router, prefix="/api/v1", responses={"4XX": {"model": ErrorBody}})
    for module in modules_named("pages"):
        api.include_router(module.router, include_in_schema=False)
    api.mount("/static", StaticFiles(directory=str(files("wavewatch") / "static")), name="static")
    handle_failures(api)

    @api.get("/healthz", tags=["health"])
    def health() -> dict[str, str]:
        """Needs no token. Answers 503 while the database does not."""
        with context.database.read() as db:
            db.execute(select(1))
        return {"status": "ok"}

    return api


def build_app(context: Context, background: bool = True) -> ASGIApp:
    """`background=False` leaves the work rows to another process."""
    api, pulses = build_api(context, background), PulseEndpoint(context)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Pulses are nearly all requests, and FastAPI's routing would double their cost.
        if scope.get("path") == PULSE_PATH and scope.get("method") == "POST":
            return await pulses(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        return await api(scope, receive, send_with_headers)

    return app
