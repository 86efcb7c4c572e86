"""Real hangs. Each function gives its figures, with "met" for whether the targets hold."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.real_gpu.product import Product, wait_for
from benchmarks.real_gpu.workloads import SOURCES, Workloads

Result = tuple[str, dict[str, Any]]
_THE_WAVE = "wave 1 of workgroup (5,2,0) in cluster (2,1,0)"


def _with_verdict(product: Product, since: float, verdict: str) -> Any:
    return next((each for each in product.incidents(since) if each["verdict"] == verdict), None)


def _all_resolved(product: Product, since: float) -> bool:
    return {each["state"] for each in product.incidents(since)} == {"resolved"}


def _after(start: float, times: list[float]) -> float:
    return round(min(times, default=float("inf")) - start, 1)


def _source_line(product: Product, capture_id: int) -> tuple[str | None, bool]:
    """What the node has sent of the stuck wave's line, and whether the file says the same."""
    dispatch = f"captures/{capture_id}/dispatches/0"
    wave = product.items(f"{dispatch}/waves")[0]  # the suspect comes first
    source = product.call(f"{dispatch}/workgroups/{wave['workgroup_id']}/waves/{wave['id']}/source")
    sent = source["lines"].get(str(source["line"]))
    line = (SOURCES / "workloads.cu").read_text().split("\n")[source["line"] - 1]
    return sent or source["problem"], sent == line and not source["mismatch"]


def cluster(workloads: Workloads) -> Iterator[Result]:
    with Product("--capture", "auto", "--send-source", str(SOURCES)) as product:
        job = workloads.start("cluster", 70, WORK_FIRST="30", HOST_FLAG="1")
        hung = job.wait_until_running()
        stuck = wait_for(lambda: _with_verdict(product, hung, "stuck"), 65)
        named_s = round(time.time() - hung, 1)
        wait_for(lambda: product.pages(hung), 5)
        job.release()
        clean, resolved = job.finish(), wait_for(lambda: _all_resolved(product, hung), 20)
        incidents = product.incidents(hung)
        opened_s, paged_s = (
            _after(hung, [i["opened_at"] for i in incidents]),
            _after(hung, product.pages(hung)),
        )
        in_time = max(opened_s, named_s, paged_s) <= 40
        right = bool(stuck) and _THE_WAVE in stuck["summary"] and len(incidents) == 1
        line, is_the_files = _source_line(product, stuck["capture_id"]) if stuck else (None, False)
        yield (
            "cluster",
            {
                "incident_s": opened_s,
                "stuck_s": named_s,
                "webhook_s": paged_s,
                "summary": stuck["summary"] if stuck else [each["summary"] for each in incidents],
                "captures": [(c["state"], c["duration_s"], c["failure"]) for c in product.items("captures")],
                "source_line": line,
                "finished_cleanly": clean,
                "resolved": resolved,
                "met": in_time and right and is_the_files and clean and resolved,
            },
        )


def nccl(workloads: Workloads) -> Iterator[Result]:
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}  # as torchrun sets them
    shared |= {"WORK_FIRST": "30", "NCCL_RAS_ENABLE": "1", "STORE": str(workloads.folder / "store")}
    with Product("--capture", "auto", "--probe", "never") as product:  # or probes would find it first
        ranks = [workloads.start(f"rank{rank}", 80, RANK=str(rank), **shared) for rank in range(2)]
        hung = max(rank.wait_until_running() for rank in ranks)
        wait_for(lambda: _with_verdict(product, hung, "waiting"), 65)
        waiting_s = round(time.time() - hung, 1)
        wait_for(lambda: all(each["finished_at"] for each in product.items("captures")), 12)
        time.sleep(2.5)
        incidents = product.incidents(hung)
        captures = [product.call(f"captures/{each['id']}") for each in product.items("captures")]
        for rank in ranks:
            rank.release()
        clean = sum(rank.finish() for rank in ranks) == len(ranks)
        verdicts = {each["process"]["rank"]: each["verdict"] or each["failure"] for each in captures}
        suspects = [(each["suspect"] or {}).get("rank") for each in incidents]
        yield (
            "nccl",
            {
                "incident_s": _after(hung, [each["opened_at"] for each in incidents]),
                "waiting_s": waiting_s,
                "summary": [each["summary"] for each in incidents],
                "verdicts": verdicts,
                "captures": [
                    {name: value for name, value in c.items() if name != "diagnosis"} for c in captures
                ],
                "finished_cleanly": clean,
                "met": verdicts.get(0) == "waiting" and suspects == [1] and clean,
            },
        )


def default_consent(workloads: Workloads) -> Iterator[Result]:
    with Product() as product:
        job = workloads.start("cluster", 345, WORK_FIRST="22", HOST_FLAG="1")
        hung = job.wait_until_running()
        wait_for(lambda: product.pages(hung), 320)
        unasked, incidents = job.attached, product.incidents(hung)
        product.call(f"nodes/{product.items('nodes')[0]['name']}/processes/{job.pid}/captures", "POST")
        stuck = wait_for(lambda: _with_verdict(product, hung, "stuck"), 22)
        job.release()
        clean = job.finish()
        opened_s, paged_s = (
            _after(hung, [i["opened_at"] for i in incidents]),
            _after(hung, product.pages(hung)),
        )
        asked = bool(stuck) and job.attached and _THE_WAVE in stuck["summary"]
        yield (
            "default consent",
            {
                "incident_s": opened_s,
                "webhook_s": paged_s,
                "verdict_at_page": [each["verdict"] for each in incidents],
                "attached_unasked": unasked,
                "stuck_when_asked": asked,
                "finished_cleanly": clean,
                "met": opened_s <= 45 and 295 <= paged_s <= 315 and not unasked and asked and clean,
            },
        )
