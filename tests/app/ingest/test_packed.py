"""A packed pulse gives all that its JSON gives, at a fifth of the bytes."""

import zlib
from dataclasses import replace

import msgspec
import pytest

from tests.app.ingest.test_decoding import GONE, HEALTH, HOST, alterations
from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.scenarios import SCENARIOS
from wavewatch.app.core.clock import Clock
from wavewatch.app.core.errors import Invalid
from wavewatch.app.ingest import pulse_reader
from wavewatch.app.ingest.pulse_reader import PulseReader
from wavewatch.app.ingest.rate import is_backlog
from wavewatch.app.nodes.outlines import Outlines
from wavewatch.diagnosis.detection import NodeDetector, node_detectors
from wavewatch.formats.packed_pulse import pack, parts_of
from wavewatch.model.messages import PulseMessage

pytestmark = pytest.mark.synthetic
NOW = 1e9


def pulses(shape="h100", scenario="healthy", count=8):
    """A hang begins at the fifth."""
    agent = SimulatedAgent(build(scenario, start=NOW + 35, shape=shape).machines[0])
    return [s.message for n in range(count) for s in agent.step(NOW + 10 * n) if s.kind == "pulse"]


def packed(message):
    return pack(msgspec.json.encode(message))


def reader():
    return PulseReader(Clock(lambda: NOW, lambda: 0), Outlines(None))


def of_parts(*parts):
    return b"\x01" + msgspec.msgpack.encode([zlib.compress(msgspec.json.encode(each)) for each in parts])


@pytest.fixture
def decoded(monkeypatch):
    parts, decode = [], pulse_reader.decode_steady
    monkeypatch.setattr(pulse_reader, "decode_steady", lambda part: parts.append(part) or decode(part))
    return parts


@pytest.mark.parametrize("shape", ["h100", "mi300x", "mi300x-dpx", "xe3p"])
def test_it_is_stored_and_read_back_as_its_json_is(shape):
    one, other = reader(), reader()
    messages = pulses(
        shape, next(name for name, each in SCENARIOS.items() if each.hang and shape in each.shapes)
    )
    for message in (*messages, replace(messages[0], age_s=70)):
        ours, theirs = one.read(1, packed(message), NOW), other.read(1, msgspec.json.encode(message), NOW)

        assert ours.pulse.message() == theirs.pulse.message() == message
        assert ours._replace(pulse=msgspec.structs.replace(ours.pulse, body=theirs.pulse.body)) == theirs
        assert is_backlog(packed(message)) == bool(message.age_s)
        assert len(packed(message)) < len(msgspec.json.encode(message)) / 5


@pytest.mark.parametrize("shape", ["h100", "mi300x", "xe3p"])
def test_the_steady_part_of_a_working_node_is_read_once(shape, decoded):
    one, messages = reader(), pulses(shape)[3:]

    gauges = {one.read(1, packed(message), NOW).pulse.gauges for message in messages}

    assert (len(decoded), len(gauges)) == (1, len(messages))


def test_a_new_fault_is_seen_in_its_first_pulse():
    one, (*_, before, last) = reader(), pulses()
    first, *others = last.pulse.gpus
    sick = replace(last, pulse=replace(last.pulse, gpus=(replace(first, health=HEALTH), *others)))

    assert [one.read(1, packed(m), NOW).pulse.needs_check for m in (before, sick, last)] == [0, 1, 0]


def test_a_trigger_that_reads_a_gauge_sees_every_pulse(monkeypatch):
    hot = NodeDetector(list, None, trigger=lambda pulse: pulse.gpus[0].gauges.temperature_celsius > 90)
    monkeypatch.setitem(node_detectors(), "hot", hot)
    one, message = reader(), pulses()[-1]

    def at(celsius):
        first, *others = message.pulse.gpus
        first = replace(first, gauges=replace(first.gauges, temperature_celsius=celsius))
        return packed(replace(message, pulse=replace(message.pulse, gpus=(first, *others))))

    assert [one.read(1, at(celsius), NOW).pulse.needs_check for celsius in (60, 95, 60)] == [0, 1, 0]


def test_whatever_is_accepted_can_be_read_back():
    message = pulses("xe3p")[-1]
    message = replace(message, pulse=replace(message.pulse, host=HOST))
    steady, changing = (msgspec.json.decode(zlib.decompress(part)) for part in parts_of(packed(message)))
    steady["pulse"]["gpus"][0] |= {"gauges": {"power_watts": 1}, "evidence": "of another release"}
    bodies = [of_parts(each, changing) for each in alterations(steady) if each is not GONE]
    bodies += [of_parts(steady, each) for each in alterations(changing) if each is not GONE]
    one, refused = reader(), 0

    for body in bodies:
        try:
            stored = one.read(1, body, NOW).pulse
        except Invalid:
            refused += 1
        else:
            assert isinstance(stored.message(), PulseMessage)

    assert 0 < refused < len(bodies)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda steady, rest: [steady], "has two parts"),
        (lambda steady, rest: [steady, rest[:-9]], "cut short"),
        (lambda steady, rest: [steady[3:], rest], "not valid"),
        (lambda steady, rest: [zlib.compress(b" " * 2**26), rest], "larger than 4 MiB"),
        (lambda steady, rest: [steady, zlib.compress(b'{"id":"a","at":1}')], "8 readings, and gauges for 0"),
        (
            lambda steady, rest: [steady, zlib.compress(b'{"id":"%b"}' % (b"a" * 3000))],
            "more than 2,000 bytes",
        ),
    ],
)
def test_a_damaged_one_is_refused_with_the_reason(damage, reason):
    body = b"\x01" + msgspec.msgpack.encode(damage(*parts_of(packed(pulses(count=1)[0]))))

    with pytest.raises(Invalid, match=reason):
        reader().read(1, body, NOW)
