"""A storm: faults of six kinds that begin together, each on the same share of any fleet."""

import http.client
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from benchmarks.fleet_scale.load import NODES_PER_JOB, Reel
from wavewatch.formats.packed_pulse import pack
from wavewatch.model.events import Event
from wavewatch.model.messages import EventsMessage

# By the check that should find it. Each takes one node of so many, at this place among them.
_SPREAD = {
    "gpu-row-remap": (125, 1),
    "port-down": (125, 2),
    "port-flapping": (125, 3),
    "driver-fault": (50, 4),
    "mount-unresponsive": (25, 0),
}
_SILENT_SHARE = 0.02
_XID_MESSAGES = 3  # from each node
_SENDERS = 16


def plan(nodes: int) -> dict[int, str]:
    """Each node's fault. The silent ones are the last, in whole jobs."""
    heard = int(nodes * (1 - _SILENT_SHARE)) // NODES_PER_JOB * NODES_PER_JOB
    faults = {n: check for check, (step, first) in _SPREAD.items() for n in range(first, heard, step)}
    return faults | dict.fromkeys(range(heard, nodes), "node-down")


class StormReel:
    """Like `reel`, with the faults from `begins_at` on. Its node 0 is the fleet's node `first`."""

    def __init__(self, reel: Reel, faults: Mapping[int, str], begins_at: float, first: int = 0) -> None:
        self._reel, self._faults, self._begins_at, self._first = reel, faults, begins_at, first

    def packed(self, number: int, at: float) -> bytes:
        number += self._first
        if at < self._begins_at or number not in self._faults:
            return self._reel.packed(number, at)
        message = msgspec.json.decode(self._reel.body(number, at))
        _spoil(message["pulse"], self._faults[number], at - self._begins_at)
        return pack(msgspec.json.encode(message))


def _spoil(pulse: dict[str, Any], check: str, lasted_s: float) -> None:
    port, fall = pulse["host"]["ports"][3], {"went_down_s": lasted_s, "last_up_s": lasted_s + 10}
    if check == "gpu-row-remap":
        pulse["gpus"][2]["health"]["faults"] = ["remap-pending"]
    elif check == "port-down":
        port.update(state="down", rate_gbps=None, detail=fall | {"state": "DOWN", "flaps": 1})
    elif check == "port-flapping":
        port["detail"] = {"went_down_s": lasted_s % 30, "flaps": 3 + int(lasted_s // 30)}
    elif check == "mount-unresponsive":
        waits = {
            "waiting_s": lasted_s,
            "answered_s": lasted_s + 10,
            "evidence": "the kernel logged a timeout",
        }
        pulse["host"]["file_servers"][0].update(state="waiting", logged=True, **waits)


def xid_message(reel: Reel, number: int, at: float) -> EventsMessage:
    like = msgspec.json.decode(reel.body(number, at))
    event = Event(
        kind="xid",
        code=48,
        severity="critical",
        meaning="A double-bit ECC error",
        action="Reset the GPU.",
        vendor="nvidia",
        pci_address=like["pulse"]["gpus"][5]["pci_address"],
    )
    return EventsMessage(id=like["id"], at=at, boot=like["boot"], origin=like["origin"], events=(event,))


def send_xids(reel: Reel, faults: Mapping[int, str], port: int, tokens: list[str]) -> None:
    """As fast as the server takes them."""

    def send(number: int) -> None:
        body = msgspec.json.encode(xid_message(reel, number, time.time()))
        headers = {"Authorization": f"Bearer {tokens[number]}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/api/v1/agent/events", body, headers)
        status = connection.getresponse().status
        connection.close()
        if status != 200:
            raise RuntimeError(f"the server answers an event with {status}")

    with ThreadPoolExecutor(_SENDERS) as pool:
        list(pool.map(send, [n for n, check in faults.items() if check == "driver-fault"] * _XID_MESSAGES))
