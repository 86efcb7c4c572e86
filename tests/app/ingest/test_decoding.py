"""The quick decoder takes exactly what the records take, since a stored pulse is read with those."""

import copy
from dataclasses import replace

import msgspec
import pytest

from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.app.core.errors import Invalid
from wavewatch.app.ingest.bodies import decode
from wavewatch.app.ingest.decoding import decode_pulse
from wavewatch.app.nodes.summaries import summarise
from wavewatch.diagnosis.detection import node_detectors
from wavewatch.model.gpu_health import READINGS, Count, GpuHealth, Width
from wavewatch.model.messages import PulseMessage
from wavewatch.model.network import FileServer, HostReading, PcieSettings, PortDetail, PortReading

pytestmark = pytest.mark.synthetic
GONE = object()
COUNTED = ("retired_pages", "pcie_replays", "link_errors", "link_crc_errors")
HEALTH = GpuHealth(
    faults=("remap-failed", "heat"),
    read=tuple(READINGS),
    counts=dict.fromkeys(COUNTED, Count(10_000, 1000.0)),
    pcie=Width(4, 16, 16),
    links=Width(12, 18, 18),
)
DETAIL = PortDetail(flaps=9, rises={"symbol_error": 10_000}, best_rate_gbps=400)
HOST = HostReading(
    ports=(PortReading(name="mlx5_0", state="up", rate_gbps=100, detail=DETAIL),),
    file_servers=(FileServer(name="nfs", file_system="nfs4", path="/data", state="waiting", waiting_s=90),),
    pcie=PcieSettings(iommu="translating", acs_redirects=("0000:17:00.0",)),
)


def outcome(decoder, body):
    try:
        message = decoder(body)
    except Invalid as error:
        return str(error)
    triggered = [
        name for name, each in node_detectors().items() if each.trigger and each.trigger(message.pulse)
    ]
    return msgspec.json.encode(message, order="sorted"), summarise(1, 1e9, message, b""), triggered


def alterations(value):
    """The value with each of its parts in turn replaced, or left out."""
    yield from (None, -1, 2**40, "x", [], GONE)
    parts = (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    )
    for key, part in parts:
        for other in alterations(part):
            altered = copy.copy(value)
            altered[key] = other
            if other is GONE:
                del altered[key]
            yield altered


@pytest.mark.parametrize("shape", ["h100", "mi300x-dpx", "xe3p"])
def test_both_decoders_agree_on_every_altered_pulse_of_a_sick_node(shape):
    agent = SimulatedAgent(build("healthy", 1, shape=shape).machines[0])
    (message,) = [sent.message for sent in agent.step(1e9) if sent.kind == "pulse"]
    first, *others = message.pulse.gpus
    pulse = replace(message.pulse, gpus=(replace(first, health=HEALTH), *others), host=HOST)
    sick = msgspec.json.encode(replace(message, pulse=pulse))
    assert {"gpu-row-remap", "gpu-pcie-replays", "port-flapping"} <= set(outcome(decode_pulse, sick)[2])

    bodies = [
        msgspec.json.encode(each) for each in alterations(msgspec.json.decode(sick)) if each is not GONE
    ]
    expected = [outcome(lambda body: decode(body, PulseMessage), body) for body in bodies]
    assert [outcome(decode_pulse, body) for body in bodies] == expected
    assert {type(each) for each in expected} == {tuple, str}
