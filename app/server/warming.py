"""Does the work that would otherwise fall to the first request for each page.

It takes seconds and 30 MB, which a small server may never need. It runs in a thread, so no pulse waits.
"""

import logging

from fastapi import FastAPI
from sqlalchemy.exc import SQLAlchemyError

from wavewatch.app.core.precedence import rest
from wavewatch.app.core.rendering import environment
from wavewatch.app.dashboard.fleet.index import FleetIndex
from wavewatch.app.nodes.inventory_cache import fleet_totals

log = logging.getLogger(__name__)

FROM_NODES = 2000
# What people open first, and after an alert.
_FIRST = ("base.html", "macros.html", "fleet/", "incidents/", "jobs/")


def warm_up(api: FastAPI) -> None:
    try:
        if fleet_totals(api.state.context).nodes < FROM_NODES:
            return
    except SQLAlchemyError as error:
        log.error("The pages were not prepared: %s", getattr(error, "orig", error))
        return
    jinja = environment()
    names = jinja.list_templates()
    for name in (name for start in _FIRST for name in names if name.startswith(start)):
        jinja.get_template(name)
    for route in api.routes:  # FastAPI prepares a route when it first tries to match it
        route.matches({"type": "http", "method": "GET", "path": "/none", "headers": []})
    api.state.context.instance(FleetIndex).catch_up_soon(api.state.context)
    for name in names:
        rest()
        jinja.get_template(name)
    api.openapi()
