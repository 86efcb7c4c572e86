"""/metrics, as promtool and a real Prometheus read it."""

import dataclasses
import gzip
import json
import math
import re
import subprocess
from array import array

import pytest

from tests.app.delivery.paging import HOSTILE, QUICK, NativeNode, add_channel, hang
from tests.app.delivery.programs import running
from tests.needs import program, shared
from tests.scripted import job, run
from tests.serving import Server, eventually
from wavewatch.app.metrics import exposition
from wavewatch.app.metrics.exposition import Column, Family, write
from wavewatch.model.events import Event
from wavewatch.model.pulse import Gauges
from wavewatch.model.topology import Inventory, MemoryPool, Partition

pytestmark = pytest.mark.synthetic
MIB = 2**20
T4 = Gauges(temperature_celsius=25, power_watts=8.969, core_clock_mhz=300, memory_clock_mhz=405)
T4 = dataclasses.replace(T4, utilization_percent=0, memory_activity_percent=0, memory_used_bytes=0)
EVERY_GAUGE = Gauges(**{field.name: 50 for field in dataclasses.fields(Gauges)})


class Card(NativeNode):
    gauges, partitions, vendor = EVERY_GAUGE, (), "nvidia"

    def inventory(self):
        pools = (MemoryPool(name="vram", kind="vram", size_bytes=15109 * MIB),)
        facts = {"model": "Tesla T4", "pools": pools, "partitions": self.partitions, "vendor": self.vendor}
        gpus = tuple(dataclasses.replace(gpu, **facts) for gpu in self._gpus)
        return Inventory(gpus=gpus, versions={"nvidia driver": "460.106.00"})

    def read(self, gpu, now):
        card = dataclasses.replace(super().read(gpu, now)[0], gauges=self.gauges)
        own = Gauges(tensor_percent=25)
        return [
            card,
            *(dataclasses.replace(card, partition=p.id, gauges=own, uses=()) for p in self.partitions),
        ]


def card(server, name="node1", processes=(None,), labels=None, **facts):
    node = type("Card", (Card,), facts)(server, name, processes, labels=labels)
    run(server, [node], 10)
    return node


def get(server, query="", token=None):
    return server.http.get(f"/metrics?{query}", headers={"Authorization": f"Bearer {token or server.admin}"})


def parse(text):
    """Each name's samples, as pairs of labels and value."""
    found = {}
    for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", text, re.MULTILINE):
        found.setdefault(name, []).append(
            (dict(re.findall(r'(\w+)="((?:\\.|[^"])*)"', labels)), float(value))
        )
    return found


def scrape(server, query=""):
    return parse(get(server, query).raise_for_status().text)


def values(page, name):
    return [value for _, value in page.get(name, ())]


def promtool(page):
    return subprocess.run(
        [program("promtool"), "check", "metrics"], input=page, capture_output=True, text=True
    )


@pytest.fixture
def plain(tmp_path):
    with Server(tmp_path, timings=QUICK) as server:
        yield server


@pytest.fixture
def dcgm(tmp_path):
    with Server(tmp_path, timings=QUICK, dcgm_names=True) as server:
        yield server


def test_it_needs_a_viewers_token(plain):
    assert plain.http.get("/metrics").status_code == 401
    assert get(plain, token=plain.token("agent")).status_code == 403
    answer = get(plain, token=plain.token("viewer"))
    assert answer.headers["content-encoding"] == "gzip"
    assert values(parse(answer.text), "wavewatch_incidents_open") == [0, 0]
    headers = {"Authorization": f"Bearer {plain.admin}", "Accept-Encoding": "gzip;q=0"}
    assert "content-encoding" not in plain.http.get("/metrics", headers=headers).headers


def test_gauges_are_in_base_units_and_unknown_is_absent(server):
    card(server, gauges=dataclasses.replace(T4, utilization_percent=87))
    page = scrape(server)
    assert page["wavewatch_gpu_utilization_ratio"] == [
        ({"node": "node1", "gpu": "0", "pci_address": "0000:01:00.0"}, 0.87)
    ]
    assert values(page, "wavewatch_gpu_core_clock_hertz") == [3e8]
    assert values(page, "wavewatch_gpu_memory_total_bytes") == [15109 * MIB]
    assert values(page, "wavewatch_gpu_memory_used_bytes") == [0]
    assert "wavewatch_gpu_tensor_ratio" not in page
    assert not any(name.startswith("DCGM") for name in page)

    server.now += 60
    page = scrape(server)
    assert values(page, "wavewatch_node_up") == values(page, "wavewatch_nodes_reporting") == [0]
    assert page["wavewatch_gpu_state"][0][0]["state"] == "silent"
    assert "wavewatch_gpu_utilization_ratio" not in page

    server.call("POST", "nodes/node1/retirement").raise_for_status()
    assert "wavewatch_node_up" not in scrape(server)


def test_promtool_accepts_a_page_with_every_series(plain, receiver):
    receiver.status = 500
    add_channel(plain, "hook", kind="webhook", url=receiver.url)
    hang(plain, HOSTILE + "\0", kind=Card, user="ann")
    text = get(plain).text
    checked = promtool(text)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    page = parse(text)
    assert sum(name.startswith("wavewatch_gpu_") for name in page) == len(dataclasses.fields(Gauges)) + 6
    assert values(page, "wavewatch_incidents_open") == [0, 1]
    assert values(page, "wavewatch_incident_gpus") == [3]
    assert values(page, "wavewatch_channel_up") == [0]
    assert values(page, "wavewatch_channel_waiting_messages") == [1]
    assert [labels["state"] for labels, _ in page["wavewatch_gpu_state"]] == ["stalled", "stalled", "idle"]


def test_a_scrape_splits_by_label_with_no_series_lost_or_doubled(plain):
    for name, labels in {"a1": {"rack": "a"}, "b1": {"rack": "b", "row": "1"}, "none": {}}.items():
        card(plain, name, labels=labels)

    def series(query):
        return [
            (name, str(labels)) for name, samples in scrape(plain, query).items() for labels, _ in samples
        ]

    def nodes(query):
        return [labels["node"] for labels, _ in scrape(plain, query).get("wavewatch_node_up", ())]

    shares = ("only=server", "label=rack=a", "label=rack=b", "label=rack=")
    assert sorted(each for query in shares for each in series(query)) == sorted(series(""))
    assert nodes("label=rack=a&label=rack=b") == ["a1", "b1"]
    assert nodes("label=rack=a&label=row=1") == []
    assert nodes("only=nodes") == ["a1", "b1", "none"]
    for query in ("label=rack", "only=server&label=rack=a", "only=all"):
        assert get(plain, query).status_code == 422


def test_dcgm_series_equal_those_of_a_real_exporter(dcgm):
    text = shared("data/nvidia/dcgm-exporter/t4.prom").read_text()
    card(dcgm, gauges=T4)
    card(dcgm, "other", vendor="amd")
    page = get(dcgm).text
    theirs, ours = parse(text), {name: each for name, each in parse(page).items() if name.startswith("DCGM")}
    assert len(ours) == 8
    for name, ((labels, value),) in ours.items():
        ((their_labels, their_value),) = theirs[name]
        assert value == their_value
        same = their_labels.keys() - {"UUID", "DCGM_FI_PROCESS_NAME"}
        assert {key: labels[key] for key in same} == {key: their_labels[key] for key in same}
        assert (labels["instance"], labels["pci_bus_id"]) == ("node1", "00000000:01:00.0")
        assert re.search(f"# TYPE {name} \\w+", text)[0] in page


def test_mig_instances_repeat_the_cards_sensors_as_a_real_exporters_do(dcgm):
    theirs = parse(shared("data/nvidia/dcgm-exporter/a800-mig-excerpt.prom").read_text())
    partitions = tuple(Partition(id=number, name="NVIDIA A800-SXM4-80GB MIG 2g.20gb") for number in "35")
    card(dcgm, gauges=Gauges(core_clock_mhz=1410), partitions=partitions)
    ours = scrape(dcgm)

    def instances(page):
        return [(l["gpu"], l["GPU_I_ID"], l["GPU_I_PROFILE"], v) for l, v in page["DCGM_FI_DEV_SM_CLOCK"]]  # noqa: E741

    assert instances(ours) == instances(theirs)
    assert values(ours, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE") == [0.25, 0.25]
    assert [labels["partition"] for labels, _ in ours["wavewatch_gpu_tensor_ratio"]] == ["3", "5"]


def test_promtool_dislikes_only_dcgms_own_spelling(dcgm):
    node = card(dcgm)
    node.report(Event(kind="xid", code=63, severity="warning", meaning="a row", pci_address="0000:01:00.0"))
    page = get(dcgm).text
    assert values(parse(page), "DCGM_FI_DEV_XID_ERRORS") == [63]
    checked = promtool(page)
    assert checked.returncode == 3  # it parses, and has remarks on style
    assert all(line.startswith("DCGM_FI_") for line in (checked.stdout + checked.stderr).splitlines())


def test_a_real_prometheus_scrapes_it(dcgm, tmp_path):
    command = program("prometheus")
    hang(dcgm, HOSTILE + "\0")
    card(dcgm, processes=job(1, "other"), gauges=T4)
    target = {
        "job_name": "wavewatch",
        "honor_labels": True,
        "authorization": {"credentials": dcgm.token("viewer")},
        "static_configs": [{"targets": [dcgm.url.removeprefix("http://")]}],
    }
    (tmp_path / "p.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [target]})
    )
    with running(tmp_path, command, "--config.file=p.yml", "--storage.tsdb.path=tsdb") as prometheus:

        def query(expression):
            return prometheus.get("/api/v1/query", params={"query": expression}).json()["data"]["result"]

        eventually(lambda: query("up == 1"))
        (incident,) = query("wavewatch_incident_gpus")
        assert incident["metric"]["job_name"] == HOSTILE.replace("\r", "\ufffd") + "\ufffd"
        assert (incident["metric"]["origin"], incident["metric"]["job"]) == ("simulated", "wavewatch")
        assert query('DCGM_FI_DEV_GPU_TEMP{instance="node1",gpu="0"}')[0]["value"][1] == "25"
        assert len(query("wavewatch_gpu_info")) == 4


def test_the_page_is_written_in_pieces():
    endless = ((f'n="{number}"', number) for number in range(10**12))
    first = next(write([Family("a", "A.", endless)]))
    assert first.startswith(b'# HELP a A.\n# TYPE a gauge\na{n="0"} 0\n')
    assert len(first) < MIB


@pytest.mark.parametrize(
    ("values", "decimals", "scale", "texts"),
    [
        ([87, 99.99999, math.nan, 0], 5, 0.01, ["0.87", "0.9999999", None, "0"]),
        ([8.969], 3, 1, ["8.969"]),
        ([1980, 1980, 1980], 3, 1e6, ["1980000000"] * 3),
        ([1410.5, 300, 1410.5], 3, 1e6, ["1410500000", "300000000", "1410500000"]),
        ([80 * 2**30 - MIB, 3 * MIB], 0, 1 / MIB, ["81919", "3"]),
        ([math.inf] * 3 + [1], 3, 1, [None, None, None, "1"]),
        ([math.nan] * 3 + [1], 0, 1, [None, None, None, "1"]),
    ],
)
def test_a_column_of_32_bit_gauges_has_no_stray_digits(values, decimals, scale, texts, monkeypatch):
    monkeypatch.setattr(exposition, "_LINES_AT_ONCE", 3)
    monkeypatch.setattr(exposition, "_BYTES_AT_ONCE", 1)
    column = Column([f'n="{n}"' for n in range(len(values))], array("f", values), decimals, scale)
    page = gzip.decompress(b"".join(exposition.gzipped(write([Family("a", "A.", column)])))).decode()
    lines = "".join(f'a{{n="{n}"}} {text}\n' for n, text in enumerate(texts) if text)
    assert page == f"# HELP a A.\n# TYPE a gauge\n{lines}"


def test_a_stall_and_a_failed_collector_show_in_the_next_scrape(plain):
    node = card(plain, processes=job(1))
    page = scrape(plain)
    assert values(page, "wavewatch_gpu_stalled_seconds") == [0]
    assert set(values(page, "wavewatch_collector_up")) == {1}
    node.activity = ["stalled"]
    for _ in range(2):
        run(plain, [node], 20)
        assert values(scrape(plain), "wavewatch_gpu_stalled_seconds") == [plain.items("gpus")[0]["stalled_s"]]
    message = node.next_pulse()
    failed = tuple(dataclasses.replace(each, state="failed") for each in message.pulse.collectors)
    pulse = dataclasses.replace(message.pulse, collectors=failed)
    node.push("pulse", dataclasses.replace(message, at=message.at + 1, pulse=pulse))
    assert set(values(scrape(plain), "wavewatch_collector_up")) == {0}
