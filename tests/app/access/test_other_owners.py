"""A limited caller asks every route for every record, and never learns of the other owner."""

import itertools
import re
import uuid

import pytest
from fastapi.routing import APIRoute

from tests.app.access.shared_cluster import MARKER, TEXT_FIELDS, THEIR_PID, TRACES, build, limited
from tests.serving import Server
from wavewatch.app.core.features import modules_named
from wavewatch.app.server.parameters import _parameters

pytestmark = pytest.mark.synthetic
MISSING = 999_999
ROUTES = [
    (prefix + route.path, route)
    for prefix, part in (("/api/v1", "routes"), ("", "pages"))
    for module in modules_named(part)
    for route in module.router.routes
    if isinstance(route, APIRoute) and "sign-" not in route.path
]
# Each is tried on every route that takes such a parameter.
QUERIES = {
    "q": [MARKER[:5], "xid 31", "GPU-", "ann"],
    "by": ["job", "user", "node"],
    "group": ["job", "user"],
    "involves": ["lost", "hung"],
    "node": ["lost", "hung"],
    "uploaded": ["true"],
    "only": ["server"],
}
ON_SQLITE = pytest.mark.parametrize("site", ["sqlite"], indirect=True)
ALWAYS = {"wait_s": 0, "after": 0}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database(f"test_{uuid.uuid4().hex}")
    with Server(tmp_path_factory.mktemp("owners"), database_url=url, dcgm_names=True) as server:
        build(server)
        yield server


def ask(site, token, method, path, **options):
    headers = {"Authorization": f"Bearer {token}", "Accept": "text/html"}
    return site.http.request(method, path, headers=headers, **options)


def ids(site, what, token=None):
    return {each["id"] for each in site.call("GET", what, token).json()["items"]}


def fill(path, values):
    names = re.findall(r"\{(\w+)", path)
    for chosen in itertools.product(*(sorted(values.get(name, [1])) for name in names)):
        yield re.sub(r"\{(\w+).*?\}", lambda match, its=chosen: str(its[names.index(match[1])]), path)


def records(site):
    known = {f"{each}_id": ids(site, f"{each}s") for each in ("job", "incident", "capture", "gpu")}
    known["name"] = [each["name"] for each in site.items("nodes")]
    return known | {
        "index": [0],
        "cluster": ["0,0,0"],
        "workgroup": ["3,0,0"],
        "wave": [1],
        "pid": [THEIR_PID],
    }


def walk(site, token):
    """Every answer, by its route and its address."""
    values = records(site)
    for path, route in (each for each in ROUTES if "GET" in each[1].methods):
        known = _parameters(route.dependant)
        always = {name: value for name, value in ALWAYS.items() if name in known}
        tried = QUERIES | {name: values[name] for name in ("job_id", "incident_id")}
        queries = [{}, *({name: value} for name in tried if name in known for value in tried[name])]
        for address, query in itertools.product(fill(path, values), queries):
            answer = ask(site, token, "GET", address, params=always | query)
            assert answer.status_code < 500, answer.url
            yield path, answer


def traces(answer):
    text = f"{answer.text} {answer.headers}".lower()
    return [
        match[0] for trace in TRACES for match in re.finditer(rf".{{0,60}}(?<![\d.]){trace}.{{0,30}}", text)
    ]


def test_the_marker_never_shows(site):
    answers = list(walk(site, limited(site, role="operator")))
    assert {str(answer.url): found[:2] for _, answer in answers if (found := traces(answer))} == {}
    with_anns = {path for path, answer in answers if re.search("ann[-_]", answer.text)}
    for path in (
        *("/", "/jobs", "/jobs/{job_id}", "/incidents/{incident_id}", "/nodes/{name}", "/gpus/{gpu_id}"),
        *("/search", "/lost-hours", "/metrics", "/upload", "/captures/{capture_id}/dispatches/{index}"),
        *("/api/v1/incidents/stream", "/api/v1/jobs/{job_id}/stacks", "/api/v1/reports/idle-jobs"),
        *("/api/v1/reports/lost-gpu-hours.csv", "/api/v1/reports/gpu-hours"),
    ):
        assert path in with_anns, f"{path} shows nothing of her own"


@ON_SQLITE
def test_the_same_walk_finds_the_marker_for_an_admin(site):
    answers = [(path, answer) for path, answer in walk(site, site.admin) if traces(answer)]
    everything = " ".join(answer.text for _, answer in answers)
    planted = {f"{MARKER}-{field}" for field in set(TEXT_FIELDS) - {"job", "job_name", "workload"}}
    planted |= {
        f"{MARKER}{rest}" for rest in ("-environment", "_step", "_gemm", " upload", " rule", " broke")
    }
    assert [each for each in (*planted, *TRACES) if each not in everything] == []
    assert len({path for path, _ in answers}) >= 45


@ON_SQLITE
def test_anothers_record_gets_the_answer_of_a_missing_one(site):
    token, values, before = limited(site, role="operator"), records(site), site.items("audit")
    others = {
        f"{each}_id": values[f"{each}_id"] - ids(site, f"{each}s", token)
        for each in ("job", "incident", "capture")
    }
    others |= {"pid": [THEIR_PID + 1]}
    assert all(others.values())
    own_job = min(ids(site, "jobs", token))

    def answer(method, path, query, name, number):
        (address,) = fill(path, values | {"name": ["hung"], name: [number]})
        target = {"job_id": own_job} if re.search("tach(ments)?$", path) else {}
        sent = {"params" if path.startswith("/api/") else "data": target}
        got = ask(site, token, method, address, **{"params": {name: number}} if query else sent)
        return got.status_code, re.sub(r"\d+", "N", got.text)

    tried = 0
    for (path, route), (name, numbers) in itertools.product(ROUTES, others.items()):
        known = _parameters(route.dependant)
        in_query = name in known and "{" not in path and "wait_s" not in known
        if f"{{{name}}}" in path or in_query:
            for method in route.methods:
                missing = answer(method, path, in_query, name, MISSING)
                assert in_query or missing[0] in (403, 404), (method, path)
                for number in numbers:
                    assert answer(method, path, in_query, name, number) == missing, (method, path, number)
                tried += 1
    assert tried >= 45
    assert site.items("audit") == before


@ON_SQLITE
def test_a_filter_by_anothers_name_finds_what_an_unknown_name_does(site):
    token = limited(site)
    names = [f"{MARKER}-{each}" for each in ("user", "lost", "down", "hung")]
    for path, route in (each for each in ROUTES if "GET" in each[1].methods and "{" not in each[0]):
        for parameter in _parameters(route.dependant).keys() & {"user", "job", "name", "q"}:
            texts = {
                ask(site, token, "GET", path, params={parameter: name}).text.replace(name, "NAME")
                for name in (*names, "nobody-at-all")
            }
            assert len(texts) == 1, (path, parameter)


@ON_SQLITE
def test_only_these_routes_let_a_limited_caller_change_anything(site):
    def let_in(role):
        token = limited(site, role=role)
        return {
            path.removeprefix("/api/v1")
            for path, route in ROUTES
            for method in route.methods - {"GET"}
            if ask(site, token, method, re.sub(r"\{.*?\}", str(MISSING), path)).status_code != 403
        }

    viewer = {
        f"/incidents/{{incident_id}}/{verb}" for verb in ("acknowledge", "unacknowledge", "acknowledgement")
    }
    source = "/captures/{capture_id}/dispatches/{index}/workgroups/{workgroup}/waves/{wave}/source"
    viewer |= {"/jobs/{job_id}/probes", "/account", source, f"{source}/remove"}
    operator = {f"/captures/{{capture_id}}/{verb}" for verb in ("attach", "detach", "attachments")}
    operator |= {"/upload", "/uploads", "/captures", "/nodes/{name}/processes/{pid}/captures"}
    assert (let_in("viewer"), let_in("operator")) == (viewer, viewer | operator)
