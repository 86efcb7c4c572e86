"""python -m tests.releases.keep: saves what this release writes, in a folder named for its version.

Run it once for each release that changes a table, a stored format, a message or a route, after raising
the version. A folder that has been released never changes.
"""

import base64
import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec

from tests.app.accounts.people import add_user
from tests.app.delivery.paging import add_channel
from tests.app.uploading import upload, xid_log
from tests.serving import Server
from tests.simulation import Simulation, simulate
from tests.timelines import ok
from wavewatch import __version__
from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.formats.packed_pulse import pack
from wavewatch.model.messages import CaptureRequest, Reply

LISTS = ("nodes", "gpus", "jobs", "incidents", "captures", "events", "audit")
LISTS += ("users", "channels", "rules", "silences", "changes", "actions")
SCENARIOS = ("missed-cluster-barrier", "missed-barrier", "stuck-queue", "blocked-loader", "lost-gpu")
SECRET_KEY = "the key of the kept releases' channels"


def answers_of(server):
    paths = list(LISTS)
    for kind, key in (("nodes", "name"), ("incidents", "id"), ("captures", "id")):
        paths += [f"{kind}/{item[key]}" for item in server.items(kind)]
    paths += [f"gpus/{server.items('gpus')[0]['id']}/history?span_s=10800"]
    return {path: server.call("GET", path).json() for path in paths}


def configure(server):
    """What people store. The channel comes last and matches nothing, so nothing is sent."""
    add_user(server, owners=["user:ann"])
    upload(server, {"dmesg.log": xid_log()}, name="a kernel log")
    ok(server.call("POST", "rules", json={"name": "patient", "match": {"user": "ann"}, "page_after_s": 900}))
    ok(server.call("POST", "silences", json={"match": {"user": "bob"}, "comment": "why", "duration_s": 600}))
    add_channel(
        server,
        "hook",
        kind="webhook",
        url="http://127.0.0.1:9/",
        secret="signs",
        match={"labels": {"a": "b"}},
    )


def stored(folder):
    """An hour that is compacted, then hangs with their captures and probes, and a driver's events."""
    with Server(folder, secret_key=[SECRET_KEY]) as server:
        simulation = simulate(server, "missed-cluster-barrier", ranks=2)
        simulation.run(60)
        server.now += 3900
        simulation.run(60)
        for number, scenario in enumerate(SCENARIOS[2:], 2):
            Simulation(server, build(scenario, 3, 0, server.now + 60, first_node=number)).run(110)
        configure(server)
        facts = {"now": server.now, "token": server.admin, "answers": answers_of(server)}
        facts["openapi"] = server.get("openapi.json")
    with closing(sqlite3.connect(folder / "wavewatch.db")) as db:
        db.execute("VACUUM INTO ?", (str(folder / "whole.db"),))
    return (folder / "whole.db").read_bytes(), facts


def messages():
    """For each scenario, all that its first machine says, and then a capture of each process."""
    said = {}
    for number, scenario in enumerate(SCENARIOS, 1):
        fleet = build(scenario, 3, 0, 1_800_000_060, first_node=number)
        station = SimulatedAgent(fleet.machines[0])
        sent = [each for tick in range(11) for each in station.step(1_800_000_000 + 10 * tick)]
        for process in [message for kind, message in sent if kind == "pulse"][-1].pulse.processes:
            named = {"pid": process.pid, "start_ticks": process.start_ticks}
            sent += station.obey(Reply(requests=(CaptureRequest(id=process.key, automatic=False, **named),)))
        said[scenario] = [(kind, json.loads(msgspec.json.encode(message))) for kind, message in sent]
    return said


def packed_pulses(said):
    pulses = [json.dumps(message).encode() for kind, message in said["lost-gpu"] if kind == "pulse"]
    return [base64.b64encode(pack(each)).decode() for each in pulses]


def main():
    folder = Path(__file__).with_name(__version__)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        database, facts = stored(Path(scratch))
    (folder / "wavewatch.db.xz").write_bytes(lzma.compress(database))
    files = {"openapi": facts.pop("openapi"), "answers": facts, "messages": (said := messages())}
    for name, value in (files | {"packed": packed_pulses(said)}).items():
        (folder / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(value).encode()))


if __name__ == "__main__":
    main()
