"""nvidia-smi's table and `-q`, alone and in logs."""

from pathlib import Path

import pytest

from tests.command import wavewatch, wavewatch_json
from tests.formats.smi.texts import DRIVER_390, MIG, field, process, query, row, table
from tests.needs import shared
from wavewatch.formats.smi.nvidia_text import is_report, read_report

MIB = 2**20
PREFIXES = [
    lambda n: " 7: ",
    lambda n: "[rank0]:",
    lambda n: "trainer-1  | ",
    lambda n: f"2026-03-03T09:{n // 60 % 60:02}:{n % 60:02}.{n:06}Z ",
    lambda n: f"[{9990 + n:6}.{n:03}] ",
]


def gpus(text):
    return [each.gpu for each in read_report(text).gpus]


def real(name):
    return shared(f"data/nvidia/nvidia-smi-text/{name}-q.txt").read_text()


def test_a_healthy_h100s_report_gives_every_reading_that_its_agent_took():
    path = Path(__file__).parents[2] / "recordings" / "h100-nvidia-smi-q.txt"
    (gpu,) = read_report(path.read_text()).gpus
    assert set(gpu.health.read) == {"clocks", "ecc", "recovery", "repair", "rows", "spares", "sram"}
    assert (gpu.health.faults, set(gpu.gpu.firmware)) == ((), {"gsp", "inforom", "vbios"})
    assert wavewatch_json("diagnose", path)["findings"] == []


def test_the_table_shows_its_readings_in_the_json_and_in_the_tree():
    path = shared("data/field/nvidia-smi-table.txt")
    found = wavewatch_json("diagnose", path)["gpus"]
    assert [(gpu["index"], gpu["model"], gpu["properties"]["utilisation"]) for gpu in found] == [
        (index, "NVIDIA H100 80GB HBM3", load)
        for index, load in enumerate(["100 %", "100 %", "0 %", "100 %"])
    ]
    assert (found[2]["pci_address"], found[2]["properties"]["driver"]) == ("0000:4e:00.0", "550.90.07")
    assert "utilisation 0 %, memory used 61204 MiB, power 79 W" in wavewatch("diagnose", path).stdout


def test_the_bug_report_has_two_gpus_and_two_events():
    result = wavewatch_json("diagnose", shared("data/field/nvidia-bug-report.log"))
    assert [gpu["model"] for gpu in result["gpus"]] == ["NVIDIA A10"] * 2
    events = [(each["code"], each["count"], each["pci_address"]) for each in result["events"]]
    assert events == [(32, 1, "0000:65:00.0"), (62, 1, "0000:65:00.0")]


@pytest.mark.parametrize(
    ("name", "count", "mib", "properties"),
    [
        ("a10-remap-pending", 1, 23028, {"power": "43.89 W", "power limit": "150.00 W", "ECC": "Enabled"}),
        ("rtx-4090-x8", 8, 24564, {"processes": "2180559 (C, 22072 MiB)", "MIG": None}),
        ("power-brake-x8", 8, 81559, {"driver": "535.161.08", "MIG": "Disabled", "PCIe generation": "5"}),
    ],
)
def test_real_queries(name, count, mib, properties):
    found = gpus(real(name))
    assert [gpu.index for gpu in found] == list(range(count))
    assert found[0].pools[0].size_bytes == mib * MIB
    assert {key: found[0].properties.get(key) for key in properties} == properties


@pytest.mark.synthetic
def test_the_table_of_two_rows():
    [gpu] = gpus(DRIVER_390)
    assert (gpu.model, gpu.compute_mode) == ("GeForce GTX 108...", "exclusive process")
    assert gpu.properties == {
        "driver": "390.48",
        "memory used": "9120 MiB",
        "utilisation": "83 %",
        "temperature": "57 C",
        "power limit": "250 W",
        "processes": "2214 (C+G, 9107 MiB)",
    }


@pytest.mark.synthetic
def test_mig_devices_in_a_table():
    [gpu] = gpus(MIG)
    found = [(each.id, each.compute_units, each.pools[0].size_bytes) for each in gpu.partitions]
    assert found == [("2", 46, 40448 * MIB), ("7", 14, 9984 * MIB)]
    assert (gpu.pci_address, gpu.pools[0].size_bytes) == ("000a:00:00.0", None)
    shown = [gpu.properties.get(name) for name in ("driver", "CUDA", "MIG", "utilisation", "processes")]
    assert shown == ["610.10.01", "13.3", "Enabled", None, "911 (C, 20 MiB)"]


@pytest.mark.synthetic
def test_a_mig_device_s_memory_is_not_the_gpu_s():
    device = ["MIG Device", ("GPU Instance ID", 5), "Shared", ("Multiprocessor count", 14)]
    memory = [["FB Memory Usage", ("Total", f"{size} MiB")] for size in (4864, 40960)]
    [gpu] = gpus(query(*device, *memory[0], ("Accounting Mode", "Disabled"), *memory[1]))
    [partition] = gpu.partitions
    assert (partition.id, partition.compute_units, partition.pools[0].size_bytes) == ("5", 14, 4864 * MIB)
    assert gpu.pools[0].size_bytes == 40960 * MIB


@pytest.mark.synthetic
def test_a_query_and_a_table_list_a_gpu_once():
    text = query(("Product Name", "NVIDIA A100-SXM4-40GB")) + "_" * 44 + "\n" + table(row(0, load=55))
    [gpu] = gpus(text)
    assert (gpu.model, gpu.uuid, gpu.properties["utilisation"]) == ("NVIDIA A100-SXM4-40GB", "GPU-1", "55 %")


@pytest.mark.synthetic
def test_the_last_of_repeated_tables_counts_and_other_nodes_stay_apart():
    def loads(*pids):
        text = "".join(table(row(0, load), process(0, pid)) for load, pid in enumerate(pids))
        return [gpu.properties["utilisation"] for gpu in gpus(text)]

    assert loads(50, 50, 50) == ["2 %"]
    assert loads(50, 60, 50) == ["2 %", "1 %"]
    assert len(gpus(query(uuid="GPU-1") + query(uuid="GPU-2"))) == 2


@pytest.mark.synthetic
@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("report", [lambda: field("nvidia-smi-table.txt"), lambda: real("a10-remap-pending")])
def test_a_report_in_a_log(prefix, report):
    noise = "step 1 |##   | 1/9\rstep 2 |###  | 2/9\r\n"
    lines = [f"{prefix(n)}{line}\n{noise * (n % 3 == 0)}" for n, line in enumerate(report().splitlines())]
    text = noise * 50 + "".join(lines) + noise * 500
    assert gpus(text) == gpus(report())
    for listed in read_report(text).gpus:
        assert listed.gpu.pci_address.upper() in text.split("\n")[listed.line - 1]


@pytest.mark.synthetic
def test_interleaved_nodes():
    nodes = [
        [f"{n}: {line}\n" for line in table(row(0, load=n), row(1, load=n + 1)).splitlines()] for n in (1, 10)
    ]
    found = read_report("".join(line for pair in zip(*nodes, strict=True) for line in pair)).gpus
    reports = sorted((each.line + each.report_offset, each.gauges.utilization_percent) for each in found)
    assert reports == [(3, 1), (3, 2), (4, 10), (4, 11)]


@pytest.mark.synthetic
def test_a_cut_table_says_so():
    [_, last], notes = read_report(table(row(0), row(1)[:110]))
    assert (last.gauges.temperature_celsius, len(notes)) == (None, 1)
    assert "0000:1b:00.0 is cut" in notes[0]


@pytest.mark.synthetic
@pytest.mark.parametrize(
    "text",
    [
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n",
        "Unable to determine the device handle for GPU 0000:1A:00.0: Insufficient Permissions\n",
        "NVRM: GPU 00000000:1A:00.0: GPU has fallen off the bus.\n",
    ],
)
def test_other_messages_are_no_report(text):
    assert not is_report(text)
