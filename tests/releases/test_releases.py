"""What any release stored, sent or offered still works."""

import base64
import json
import lzma
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest

from tests.releases.keep import SECRET_KEY
from tests.serving import Server
from wavewatch.app.work import watch
from wavewatch.formats.packed_pulse import unpack
from wavewatch.model.messages import PulseMessage

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/wavewatch.db.xz"))
pytestmark = [pytest.mark.synthetic, pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)]


def kept(release, name):
    return json.loads(lzma.decompress((release / f"{name}.json.xz").read_bytes()))


def within(old, new):
    """`new` without the fields that it has gained."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: within(value, new[name]) for name, value in old.items() if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_its_database_opens_whole(release, tmp_path):
    (tmp_path / "wavewatch.db").write_bytes(lzma.decompress((release / "wavewatch.db.xz").read_bytes()))
    then = kept(release, "answers")
    with Server(tmp_path, now=then["now"], secret_key=[SECRET_KEY]) as server:
        for path, answer in then["answers"].items():
            assert within(answer, server.call("GET", path, then["token"]).json()) == answer, path
        captures = [each for each in server.items("captures") if each["verdict"] == "stuck"]
        assert captures
        for capture in captures:
            page = server.http.get(
                f"/captures/{capture['id']}", headers={"Authorization": f"Bearer {then['token']}"}
            )
            assert page.status_code == 200


def test_its_agents_are_understood(release, server):
    for scenario, messages in kept(release, "messages").items():
        token = server.call("POST", "agent/enrol", server.token("agent"), json={"node": scenario}).json()[
            "token"
        ]
        for kind, message in messages:
            server.now += 10 * (kind == "pulse")
            if kind == "capture":
                server.call("POST", f"nodes/{scenario}/processes/{message['process']['pid']}/captures")
                (request, *_) = server.call("GET", "agent/requests", token).json()["requests"]
                message["request"] = request["id"]
            response = server.call("POST", f"agent/{kind}", token, json=message)
            assert response.status_code == 200, response.text
        server.work()
    assert {each["verdict"] for each in server.items("captures")} >= {"stuck", "waiting"}
    assert "lost" in {each["verdict"] for each in server.items("incidents")}
    if release.name != "0.1.0":  # which packed none
        pulses = [message for kind, message in kept(release, "messages")["lost-gpu"] if kind == "pulse"]
        unpacked = [unpack(base64.b64decode(each)) for each in kept(release, "packed")]
        assert unpacked == msgspec.convert(pulses, list[PulseMessage])


def test_its_agents_go_on_pushing_and_can_enrol_again_after_a_restart(release, tmp_path):
    (tmp_path / "wavewatch.db").write_bytes(lzma.decompress((release / "wavewatch.db.xz").read_bytes()))
    with closing(sqlite3.connect(tmp_path / "wavewatch.db")) as db, db:
        # Only digests were kept, so two of the release's own rows get those of known tokens.
        key, name = db.execute("SELECT id, name FROM tokens WHERE kind = 'node' ORDER BY id DESC").fetchone()
        (fleet,) = db.execute("SELECT id FROM tokens WHERE role = 'agent' ORDER BY id DESC").fetchone()
        for row, token in ((key, "saved"), (fleet, "fleet")):
            digest = sha256(token.encode()).hexdigest()
            db.execute("UPDATE tokens SET digest = ?, expires_at = NULL WHERE id = ?", (digest, row))
    pulses = [message for kind, message in kept(release, "messages")["lost-gpu"] if kind == "pulse"]
    with Server(tmp_path, now=kept(release, "answers")["now"]) as server:
        assert server.call("POST", "agent/pulse", "saved", json=pulses[0]).status_code == 200
        watch.mark(server.context)
        answers = []
        for _ in range(4):
            server.now += 10
            watch.mark(server.context)
            answers.append(server.call("POST", "agent/enrol", "fleet", json={"node": name}))
        assert [each.status_code for each in answers] == [409, 409, 409, 200]  # on 409 it spools, and retries
        pushes = [
            server.call("POST", "agent/pulse", token, json=pulses[1])
            for token in ("saved", answers[-1].json()["token"])
        ]
        assert [each.status_code for each in pushes] == [401, 200]


def test_its_api_is_still_offered(release, tmp_path):
    old = kept(release, "openapi")
    with Server(tmp_path) as server:
        new = server.get("openapi.json")
    for path, methods in old["paths"].items():
        for method, operation in methods.items():
            before = {each["name"]: each.get("required") for each in operation.get("parameters", ())}
            after = {
                each["name"]: each.get("required")
                for each in new["paths"][path][method].get("parameters", ())
            }
            assert before.keys() <= after.keys(), path
            assert all(before.get(name) for name, required in after.items() if required), path
    for name, schema in old["components"]["schemas"].items():
        now = new["components"]["schemas"][name]
        assert schema.get("properties", {}).keys() <= now.get("properties", {}).keys(), name


def test_its_incidents_and_events_are_found_by_filters(release, tmp_path):
    (tmp_path / "wavewatch.db").write_bytes(lzma.decompress((release / "wavewatch.db.xz").read_bytes()))
    with Server(tmp_path, now=kept(release, "answers")["now"]) as server:
        incident, event = server.items("incidents")[0], next(e for e in server.items("events") if e["code"])
        cause, node = incident["cause"], server.items("nodes")[0]
        assert incident in server.items("incidents", cause=cause["kind"], action=cause["action"])
        assert event in server.items("events", code=event["code"], kind=event["kind"])
        assert node in server.items("nodes", agent_version=release.name)
        capture = next(each for each in server.items("captures") if each["kernel"])
        hits = server.items("search", q=capture["kernel"], kind="kernel")
        assert (capture["kernel"], f"/captures/{capture['id']}/dispatches/0") in [
            (hit["name"], hit["path"]) for hit in hits
        ]
