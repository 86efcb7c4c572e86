"""The exit statuses of `wavewatch diagnose`, and the source that it shows."""

import gc
import gzip
import shutil

import pytest

from tests.needs import shared
from tests.ports import free_port
from wavewatch.cli.main import main

LOG = b"[ 1.5] NVRM: Xid (PCI:0000:65:00): 79, GPU has fallen off the bus.\n"
BAD = {
    "empty": b"",
    "foreign": b"Dear operator,\n",
    "cut.gz": gzip.compress(LOG)[:20],
    "cut.core": b"\x7fELF\x02",
}


@pytest.fixture
def diagnose(capsys):
    def run(*words):
        return main(["diagnose", *map(str, words)]), *capsys.readouterr()

    yield run
    gc.enable()


def test_a_log_that_is_cut_and_still_readable_gives_0_and_a_note(diagnose):
    status, out, err = diagnose(shared("data/nvidia/kernel-logs/syslog-xid48-cut.log"))
    assert (status, err, "Xid 48" in out, "The file is cut" in " ".join(out.split())) == (0, "", True, True)


@pytest.mark.synthetic
@pytest.mark.parametrize("name", BAD)
def test_a_file_of_which_nothing_can_be_read_gives_2_only_if_it_is_named_or_alone(diagnose, tmp_path, name):
    bad, good = tmp_path / name, tmp_path / "dmesg"
    bad.write_bytes(BAD[name])
    assert diagnose(bad)[0] == diagnose(tmp_path)[0] == 2
    good.write_bytes(LOG)
    status, out, err = diagnose(good, bad)
    assert (status, "Xid 79" in out, err.count("\n"), name in err) == (2, True, 1, True)
    assert diagnose(tmp_path)[::2] == (0, "")
    archive = shutil.make_archive(str(tmp_path.parent / f"{tmp_path.name}-all"), "zip", tmp_path)
    assert diagnose(archive)[::2] == (0, "")


def test_a_failed_capture_probe_or_upload_gives_2(diagnose, tmp_path):
    (tmp_path / "dmesg").write_bytes(LOG)
    nobody = f"http://127.0.0.1:{free_port()}"
    for words in (
        ("--pid", 2**30),
        ("--probe", 2**30),
        (tmp_path / "dmesg", "--server", nobody, "--token", "t"),
    ):
        status, _, err = diagnose(*words)
        assert (status, err.count("\n")) == (2, 1), words


def test_a_named_source_file_is_shown_at_the_suspect(diagnose, tmp_path):
    dumps = [shared(f"data/nvidia/dumps/cluster.{n}.nvcudmp.xz") for n in (1, 2)]
    source, other = shared("workloads/workloads.cu"), tmp_path / "other.cu"
    status, out, err = diagnose(*dumps, source)
    marked = " ".join(f"=> 33 {source.read_text().splitlines()[32]}".split())
    assert (status, err, marked in " ".join(out.split()), out.count("calls a warp")) == (0, "", True, 1)
    other.write_text("int main() {}\n")
    status, _, err = diagnose(*dumps, other)
    assert (status, "no wave is in a file of that name" in err) == (2, True)
    other = other.rename(tmp_path / "workloads.CU")
    assert "no wave is in a file of that name" in diagnose(*dumps, other)[2]
