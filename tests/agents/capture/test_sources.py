"""Which source a node sends. The jobs are real processes of another user, and they choose the paths."""

import os
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from tests.agents.capture.jobs import needs_root
from tests.agents.capture.test_nvidia_looks import capture
from tests.command import wavewatch
from tests.looks import findings
from tests.needs import shared
from wavewatch.agents.capture import helpers, sources
from wavewatch.agents.capture.entering import Refused
from wavewatch.agents.capture.source_reader import OUTSIDE, _open_without_links
from wavewatch.model.findings import Findings

TEXT = "void gemm_fwd() {\n" + "".join(f"  step{n}();\n" for n in range(2, 100))
USER = {"user": 4242, "group": 4242, "extra_groups": []}


@pytest.fixture
def allowed(public):
    needs_root()
    top = Path(tempfile.mkdtemp(dir=public))
    top.chmod(0o755)
    (top / "src").mkdir(0o755)
    return top / "src"


def written(path, text=TEXT, mode=0o644):
    path.write_text(text)
    path.chmod(mode)
    os.utime(path, (1e9, 1e9))
    return path


def sent(job, path, *folders):
    text = msgspec.json.encode(findings("stuck")).replace(b'"/src/gemm.cu"', msgspec.json.encode(str(path)))
    found = sources.with_sources(msgspec.json.decode(text, type=Findings), job.process, [*map(str, folders)])
    return next(iter(found.source_files), None)


@pytest.mark.synthetic
def test_only_the_near_lines_are_sent_and_only_if_allowed(start_job, allowed):
    job, path = start_job(**USER), written(allowed / "gemm.cu")
    assert sent(job, path) is None
    source = sent(job, path, allowed.parent.parent / "*/src")
    assert (list(source.lines), source.lines[7], source.mismatch) == (list(range(1, 16)), "  step7();", None)
    path.write_text(TEXT)
    assert sent(job, path, allowed).mismatch == "it was changed after the process started"
    assert (
        sent(job, written(path, TEXT.replace("gemm_fwd", "other")), allowed).mismatch
        == "it does not mention gemm_fwd"
    )
    assert job.answers()


@pytest.mark.synthetic
def test_what_is_never_sent(start_job, allowed):
    job, outside = start_job(**USER), written(allowed.parent / "outside.cu")
    (allowed / "link.cu").symlink_to(outside)
    (allowed / "up").symlink_to(allowed.parent)
    (allowed / "key.cu").symlink_to(written(allowed / "id_rsa"))
    (allowed / "closed").mkdir(0o700)
    (allowed.parent / "src2").mkdir()
    os.mkfifo(allowed / "pipe.cu", 0o644)
    for path, why in (
        (outside, OUTSIDE),
        (allowed / "../outside.cu", OUTSIDE),
        (written(allowed.parent / "src2/gemm.cu"), OUTSIDE),
        (allowed / "link.cu", "is a link"),
        (allowed / "up/outside.cu", "is a link"),
        (allowed / "key.cu", "is a link"),
        (allowed / "id_rsa", "not that of source code"),
        (written(allowed / "roots.cu", mode=0o640), "the job's user may not read it"),
        (written(allowed / "closed/gemm.cu"), "the job's user may not read it"),
        (allowed / "pipe.cu", "no regular file"),
        (written(allowed / "large.cu", TEXT * 1200), "larger than 1 MiB"),
        (allowed / "gone.cu", "no such file"),
        ("gemm.cu", "full path"),
        (f"{allowed}/a\0.cu", "full path"),
    ):
        source = sent(job, path, allowed)
        assert (source.lines, why in source.problem) == ({}, True), (path, source.problem)
    for swapped in ("link.cu", "up/outside.cu"):  # as if it had become a link after the check
        with pytest.raises((OSError, Refused), match=r"regular file|Not a directory"):
            _open_without_links(str(allowed / swapped))


@pytest.mark.synthetic
def test_a_job_of_roots_gets_no_capability_for_it(start_job, allowed):
    path = written(allowed / "gemm.cu", mode=0o600)
    os.chown(path, 4242, 4242)
    assert sent(start_job(), path, allowed).problem == "the job's user may not read it"


@pytest.mark.synthetic
def test_a_reader_that_hangs_or_a_job_that_is_gone_costs_only_the_source(start_job, allowed, monkeypatch):
    job, path, started = start_job(**USER), written(allowed / "gemm.cu"), []
    gone = replace(job.process, start_ticks=1)
    assert (
        sources.with_sources(findings("stuck"), gone, ["/src"]).source_files[0].problem
        == "the process is gone"
    )

    def stopped(*arguments, **options):
        started.append(helpers.start_helper(*arguments, **options))
        started[0].send_signal(signal.SIGSTOP)
        return started[0]

    monkeypatch.setattr(sources, "start_helper", stopped)
    monkeypatch.setattr(sources, "DEADLINE_S", 0.05)
    assert "did not answer" in sent(job, path, allowed).problem
    assert started[0].wait(30) == -signal.SIGKILL


def test_a_whole_capture_reads_the_containers_own_file(start_container, built, recorded, allowed):
    text, inside = shared("workloads/workloads.cu").read_text(), "/src/workloads/lab/workloads.cu"
    files = {f"/recorded/look{number}": str(recorded / f"look{number}") for number in (0, 1)}
    job = start_container(files=files | {inside: str(written(allowed / "copy.cu", text))})
    (source,) = capture(job, built / "stand_in", source_folders=("/src/workloads",)).source_files
    assert (source.file, source.lines[33]) == (inside, text.split("\n")[32])


def test_the_flag_takes_only_a_full_path():
    result = wavewatch("agent", "--server", "http://unused", "--token", "t", "--send-source", "kernels")
    assert (result.returncode, "give a folder's full path" in result.stderr) == (2, True)
