"""A SIMULATED fleet on a bad day: healthy jobs, one large job that hangs, and some sick GPUs."""

import random
import re
import time
import zlib

import msgspec

from benchmarks.fleet_scale import load
from benchmarks.fleet_scale.installation import Site
from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.app.access.service import identify
from wavewatch.app.core.context import Context
from wavewatch.app.ingest.enrolment import enrol
from wavewatch.app.ingest.pulses import Push
from wavewatch.app.work.runner import run_due
from wavewatch.cli.feed import Feed, tick
from wavewatch.formats.packed_pulse import parts_of
from wavewatch.model.messages import PulseMessage

_PLAYED_S = (-10, 5, 15, 45, 55)  # from the start of the hang


def lasting(body: bytes) -> bytes:
    """A pulse after which its node counts as up for three hours."""
    return re.sub(rb'"interval_s":[0-9.]+', b'"interval_s":3600', body, count=1)


class Pulses:
    """Takes a Reel's place. The hung job's nodes come after the Reel's, and repeat their last pulse."""

    def __init__(self, reel: load.Reel, nodes: int, sick: int) -> None:
        self._reel, self._nodes = reel, nodes
        reel.sick_from = dict.fromkeys(random.Random(1).sample(range(nodes), min(sick, nodes)), 0)
        self._hung: list[tuple[bytes, bytes, float]] = []  # each pulse's two parts, and when its node booted
        self.hung_at = 0.0

    def packed(self, number: int, at: float) -> bytes:
        if number < self._nodes:
            return self._reel.packed(number, at)
        steady, columns, booted_at = self._hung[number - self._nodes]
        steady = steady.replace(b"@STALLED@", b"%.1f" % (at - self.hung_at))
        return load.joined(zlib.compress(steady, 1), columns, at, at - booted_at)

    def repeat(self, message: PulseMessage) -> None:
        steady, columns = load.opened(msgspec.json.encode(load.like_real(message, random.Random(message.id))))
        steady = re.sub(rb'"stalled_s":[1-9][0-9.]*', b'"stalled_s":@STALLED@', steady)
        self._hung.append((steady, columns, message.at - (message.uptime_s or 0)))

    def lasting(self, number: int, at: float) -> bytes:
        steady, changing = parts_of(self.packed(number, at))
        return b"\x01" + msgspec.msgpack.encode(
            (zlib.compress(lasting(zlib.decompress(steady)), 1), changing)
        )


class _Feed(Feed):
    """Its nodes' tokens are the site's too."""

    def __init__(self, context: Context, site: Site) -> None:
        super().__init__(context)
        self._site, self._fleet = site, identify(context, site.fleet_token, ("api",))

    def _node_id(self, name: str) -> int:
        if name not in self._node_ids:
            self._site.tokens.append(enrol(self._context, self._fleet, name))
            self._node_ids[name] = len(self._site.tokens)
        return self._node_ids[name]


def fill(site: Site, gpus: int, ranks: int, sick: int) -> Pulses:
    """The incidents are open when it returns, and no node falls silent before a server starts."""
    pulses = Pulses(load.Reel(), (gpus - ranks) // load.GPUS_PER_NODE, sick)
    site.enrol((gpus - ranks) // load.GPUS_PER_NODE)
    now = pulses.hung_at = time.time() - _PLAYED_S[-1]
    context = Context(site.context.settings, lambda: now)
    context.database = site.context.database  # which hurries
    job = build("missed-barrier", ranks, 1, pulses.hung_at, shape="h100")
    agents, feed = [SimulatedAgent(each) for each in job.machines], _Feed(context, site)
    for after_s in _PLAYED_S:
        now = pulses.hung_at + after_s
        messages = tick(agents, now, load.INTERVAL_S)
        replies = feed.deliver(messages)
        if after_s > 30:
            run_due(context)
            feed.answer(agents, replies)
    for _, (_, message) in messages:
        if isinstance(message, PulseMessage):
            pulses.repeat(message)
    for first in range(0, len(site.tokens), 250):
        numbers, now = range(first, min(first + 250, len(site.tokens))), time.time()
        site.intake.store([Push(n + 1, pulses.lasting(n, now), now) for n in numbers])
    run_due(site.context)
    return pulses
