"""Every route, with every kind of caller. A new route needs a line in NEEDS."""

import re

import pytest
from fastapi.routing import APIRoute

from tests.app.accounts.people import browser, signed_in
from tests.serving import Server
from wavewatch.app.core.features import modules_named
from wavewatch.app.ingest.endpoint import PROBE_PATH, PULSE_PATH
from wavewatch.app.server.web import build_api

# The least that a route needs. `~` stands for /api/v1, and `{}` for any parameter.
NEEDS = {
    "nothing": """
        GET /healthz
        GET /livez
        GET POST /sign-in
        GET /sign-in/sso
        GET /sign-in/sso/callback
        GET /static/{}
        GET ~/openapi.json
    """,
    "agent": """
        POST ~/agent/enrol
    """,
    "node": """
        POST ~/agent/action
        POST ~/agent/capture
        POST ~/agent/events
        POST ~/agent/inventory
        POST ~/agent/probe
        POST ~/agent/pulse
        GET ~/agent/requests
    """,
    "viewer": """
        GET /
        GET POST /account
        GET /actions
        GET /add-node
        GET /api
        GET /captures
        GET /captures/{}
        GET /captures/{}/dispatches/{}
        GET /captures/{}/dispatches/{}/clusters/{}
        GET /captures/{}/dispatches/{}/suspect
        GET /captures/{}/dispatches/{}/waves
        GET /captures/{}/dispatches/{}/workgroups/{}
        GET /captures/{}/dispatches/{}/workgroups/{}/waves/{}
        GET /changes
        GET /changes/drift
        GET /coverage
        GET /events
        GET /gpu-records/{}
        GET /gpus/{}
        GET /incidents
        GET /incidents/{}
        GET /jobs
        GET /jobs/{}
        GET /lost-hours
        GET /lost-hours/day
        GET /metrics
        GET /nodes
        GET /nodes/{}
        GET /repeat-offenders
        GET /rules
        GET /search
        POST /sign-out
        GET /silences
        GET ~/actions
        GET ~/actions/status
        GET ~/captures
        GET ~/captures/{}
        GET ~/captures/{}/dispatches/{}
        GET ~/captures/{}/dispatches/{}/clusters/{}
        GET ~/captures/{}/dispatches/{}/waves
        GET ~/captures/{}/dispatches/{}/workgroups/{}
        GET ~/captures/{}/dispatches/{}/workgroups/{}/waves/{}
        GET ~/captures/{}/dispatches/{}/workgroups/{}/waves/{}/source
        GET ~/changes
        GET ~/events
        GET ~/fleet/coverage
        GET ~/fleet/facts
        GET ~/fleet/losses
        GET ~/fleet/map
        GET ~/fleet/nodes
        GET ~/gpu-records/{}
        GET ~/gpu-records/{}/report
        GET ~/gpu-states
        GET ~/gpus
        GET ~/gpus/{}
        GET ~/gpus/{}/history
        GET ~/gpus/{}/record
        GET ~/incidents
        GET ~/incidents/stream
        GET ~/incidents/{}
        GET ~/incidents/{}/report
        GET ~/incidents/{}/story
        GET ~/jobs
        GET ~/jobs/{}
        GET ~/jobs/{}/rank-groups
        GET ~/jobs/{}/stacks
        GET ~/me
        GET ~/nodes
        GET ~/nodes/{}
        GET ~/nodes/{}/maintenance
        GET ~/repeat-offenders
        GET ~/reports/gpu-hours
        GET ~/reports/idle-jobs
        GET ~/reports/lost-gpu-hours
        GET ~/reports/lost-gpu-hours.csv
        GET ~/rules
        GET ~/rules-file
        GET ~/rules/{}
        GET ~/search
        GET ~/search/counts
        GET ~/silences
    """,
    "operator": """
        POST /captures/{}/attach
        POST /captures/{}/detach
        POST /captures/{}/dispatches/{}/workgroups/{}/waves/{}/source
        POST /captures/{}/dispatches/{}/workgroups/{}/waves/{}/source/remove
        POST /incidents/{}/acknowledge
        POST /incidents/{}/escalate
        POST /incidents/{}/meant-to-wait
        POST /incidents/{}/resolve
        POST /incidents/{}/stop-ignoring
        POST /incidents/{}/unacknowledge
        POST /jobs/{}/probes
        POST /nodes/{}/maintenance
        POST /nodes/{}/maintenance/end
        POST /nodes/{}/processes/{}/captures
        POST /nodes/{}/resume
        POST /nodes/{}/retire
        POST /removed-rules/{}/restore
        POST /rules
        GET POST /rules/{}
        POST /rules/{}/remove
        POST /silences
        POST /silences/{}/end
        GET POST /upload
        POST ~/captures
        POST DELETE ~/captures/{}/attachments
        PUT DELETE ~/incidents/{}/acknowledgement
        POST ~/incidents/{}/escalation
        POST ~/incidents/{}/meant-to-wait
        POST ~/incidents/{}/resolution
        POST ~/jobs/{}/probes
        DELETE ~/nodes/{}/drain
        PUT DELETE ~/nodes/{}/maintenance
        POST ~/nodes/{}/processes/{}/captures
        POST ~/nodes/{}/retirement
        POST ~/rules
        PUT DELETE ~/rules/{}
        POST ~/rules/{}/restoration
        POST ~/silences
        DELETE ~/silences/{}
        POST ~/uploads
    """,
    "admin": """
        POST /account/new
        GET POST /actions/settings
        POST /actions/start
        POST /add-node
        GET /audit
        GET POST /channels
        POST /channels/{}/remove
        POST /channels/{}/test
        POST /incidents/{}/delete-evidence
        GET POST /tokens
        POST /tokens/{}/expiry
        POST /tokens/{}/owners
        POST /tokens/{}/revoke
        GET POST /users
        POST /users/{}
        POST /users/{}/remove
        PATCH ~/actions/settings
        DELETE ~/actions/stop
        GET ~/audit
        GET ~/channels
        GET PUT PATCH DELETE ~/channels/{}
        POST ~/channels/{}/test
        GET ~/deliveries
        GET ~/incidents/{}/routing
        GET ~/routing
        GET ~/routing/trial
        DELETE ~/incidents/{}/evidence
        DELETE ~/nodes/{}/credential
        GET POST ~/tokens
        PATCH DELETE ~/tokens/{}
        GET POST ~/users
        PATCH DELETE ~/users/{}
    """,
}
ALLOWED = {
    "nothing": {"nobody", "stranger", "node", "agent", "viewer", "operator", "admin"},
    "node": {"node"},
    "agent": {"agent"},
    "viewer": {"viewer", "operator", "admin"},
    "operator": {"operator", "admin"},
    "admin": {"admin"},
}
KNOWN = [
    (method, path.replace("~", "/api/v1"), need)
    for need, lines in NEEDS.items()
    for *methods, path in map(str.split, lines.strip().splitlines())
    for method in methods
]


def served():
    """The features' routes, the application's own, and those that pass FastAPI by."""
    found = {("POST", PULSE_PATH), ("POST", PROBE_PATH)}
    routers = [
        (prefix, each.router)
        for prefix, part in (("/api/v1", "routes"), ("", "pages"))
        for each in modules_named(part)
    ]
    for prefix, router in routers:
        assert all(isinstance(route, APIRoute) for route in router.routes), "teach this test the new kind"
        found |= {(method, prefix + route.path) for route in router.routes for method in route.methods}
    for route in build_api().routes:
        if hasattr(route, "methods"):
            found |= {(method, route.path) for method in route.methods - {"HEAD"}}
        elif hasattr(route, "path"):
            found.add(("GET", route.path + "/{}"))
    return {(method, re.sub(r"\{.*?\}", "{}", path)) for method, path in found}


def address(path):
    """It names no record that exists, so a caller who is let in changes nothing."""
    return path.replace("{}", "999999") + "?wait_s=0" * path.endswith("/stream")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("routes")) as running:
        yield running


def test_every_route_is_known(site):
    known, there = {(method, path) for method, path, _ in KNOWN}, served()
    assert sorted(there - known) == [], "add these to NEEDS"
    assert sorted(known - there) == [], "remove these from NEEDS"
    assert len(known) == len(KNOWN)


@pytest.mark.parametrize("caller", sorted(ALLOWED["nothing"]))
def test_each_route_lets_in_just_those_it_should(site, caller):
    if caller == "node":
        token = site.call("POST", "agent/enrol", site.token("agent"), json={"node": "gpu-07"}).json()["token"]
    else:
        token = (
            {"nobody": None, "stranger": "ww_unknown"}[caller]
            if caller in ("nobody", "stranger")
            else site.token(caller)
        )
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    refusal, wrong = 401 if caller in ("nobody", "stranger") else 403, []
    for method, path, need in KNOWN:
        if (method, path) == ("POST", "/sign-in"):
            continue  # it refuses an empty form; the tests of users and tokens fill it
        status = site.http.request(method, address(path), headers=headers).status_code
        let_in = status not in (401, 403) and status < 500
        if not (let_in if caller in ALLOWED[need] else status == refusal):
            wrong.append((method, path, status))
    assert wrong == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://["},
        {},
    ],
    ids=["another site", "a sibling", "another port", "a broken origin", "no origin"],
)
def test_no_other_site_changes_anything_with_an_admins_cookie(site, headers):
    admin = browser(site)
    admin.cookies, admin.headers = signed_in(site, token=site.admin).cookies, headers
    changing = [
        (method, path)
        for method, path, _ in KNOWN
        if method != "GET" and path not in (PULSE_PATH, PROBE_PATH)
    ]
    answers = {(method, path): admin.request(method, address(path)) for method, path in changing}
    assert [route for route, answer in answers.items() if "comes from another site" not in answer.text] == []
    assert admin.post("/sign-out", headers={"Origin": site.url, "Sec-Fetch-Site": ""}).status_code == 303


def test_every_answer_has_the_policy_and_is_not_cached(site):
    for path in (path for method, path, _ in KNOWN if method == "GET"):
        answer = site.http.get(address(path), headers={"Authorization": f"Bearer {site.admin}"})
        assert "default-src 'self'" in answer.headers["content-security-policy"], path
        assert path == "/static/{}" or answer.headers["cache-control"] in ("no-store", "no-cache"), path
