"""How much one message of an agent may hold. Each limit is far above what a real node has."""

from collections.abc import Sized

from wavewatch.app.core.errors import Invalid
from wavewatch.formats.message_texts import LONGEST_TEXT, has_long_text
from wavewatch.model.messages import MOST_LABELS, EventsMessage, InventoryMessage, ProbeMessage, PulseMessage

MOST_UNITS = 1024  # cards and partitions
MOST_PROCESSES = 4096
MOST_EVENTS = 1000
MOST_PROBED = 128


def check_pulse(message: PulseMessage) -> None:
    _check_count(message.pulse.gpus, MOST_UNITS, "cards and partitions")
    _check_count(message.pulse.processes, MOST_PROCESSES, "processes")


def check_inventory(body: bytes, message: InventoryMessage) -> None:
    check_texts(body)
    units = [unit for gpu in message.inventory.gpus for unit in (gpu, *gpu.partitions)]
    _check_count(units, MOST_UNITS, "cards and partitions")
    _check_count(message.labels, MOST_LABELS, "labels")
    if not all(0 <= gpu.index < 2**16 for gpu in message.inventory.gpus):
        raise Invalid("a GPU's index is from 0 to 65535")


def check_events(body: bytes, message: EventsMessage) -> None:
    check_texts(body)
    _check_count(message.events, MOST_EVENTS, "events")


def check_probe(body: bytes, message: ProbeMessage) -> None:
    check_texts(body)
    _check_count(message.probe.ranks, MOST_PROBED, "ranks")
    _check_count(message.probe.profiles, MOST_PROBED, "profiles")


def check_texts(body: bytes) -> None:
    if has_long_text(body):
        raise Invalid(f"the message has a text of more than {LONGEST_TEXT:,} bytes")


def _check_count(items: Sized, most: int, name: str) -> None:
    if len(items) > most:
        raise Invalid(f"the message has {len(items):,} {name}, and the limit is {most:,}")
