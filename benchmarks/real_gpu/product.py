"""`wavewatch up` as a user starts it, and the jobs that it watches."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from tests.receiver import Receiver

WAVEWATCH = [sys.executable, "-m", "wavewatch"]


def wait_for(check: Callable[[], Any], seconds: float) -> Any:
    deadline = time.time() + seconds
    while not (result := check()) and time.time() < deadline:
        time.sleep(0.25)
    return result


class Product:
    def __init__(self, *options: str) -> None:
        self._options = options

    def __enter__(self) -> "Product":
        self._data = tempfile.TemporaryDirectory()
        self.webhook = Receiver().__enter__()
        data = ["--data", self._data.name]
        create = [*WAVEWATCH, "token", "create", "--role", "operator", *data]
        self._token = subprocess.check_output(create, text=True).strip()
        command = [*WAVEWATCH, "up", "--port", "0", "--webhook", self.webhook.url, *data, *self._options]
        self._up = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self._up.stdout
        link = next(line for line in self._up.stdout if "/sign-in" in line)
        self._url = link[link.index("http") : link.index("/sign-in")]
        if not wait_for(lambda: any(gpu["origin"] == "native" for gpu in self.items("gpus")), 60):
            self.__exit__()
            raise SystemExit("wavewatch finds no GPU here; `wavewatch inspect` says why")
        return self

    def __exit__(self, *_: object) -> None:
        self._up.terminate()
        self._up.wait()
        self.webhook.__exit__()
        self._data.cleanup()

    @property
    def agent(self) -> psutil.Process:
        return next(child for child in psutil.Process(self._up.pid).children() if "agent" in child.cmdline())

    def call(self, path: str, method: str = "GET") -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        request = urllib.request.Request(f"{self._url}/api/v1/{path}", headers=headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
            return json.load(answer)

    def items(self, path: str) -> list[Any]:
        return list(self.call(path)["items"])

    def incidents(self, since: float) -> list[Any]:
        return [each for each in self.items("incidents") if each["opened_at"] >= since]

    def pages(self, since: float) -> list[float]:
        posts = (post for post in self.webhook.posts if post.at >= since)
        return [post.at for post in posts if json.loads(post.body)["status"] == "firing"]


class Job:
    """Sees an attach for itself, in /proc, rather than take wavewatch's word."""

    def __init__(self, command: list[str], **variables: str) -> None:
        self.started_at, self.attached = time.time(), False
        self._process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | variables
        )
        self.pid = self._process.pid
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while self._process.poll() is None:
            try:
                self.attached |= "TracerPid:\t0\n" not in Path(f"/proc/{self.pid}/status").read_text()
            except OSError:
                return
            time.sleep(0.1)

    def wait_until_running(self) -> float:
        assert self._process.stdout
        if not any(line.startswith("running") for line in iter(self._process.stdout.readline, "")):
            raise RuntimeError("the workload ended before it ran")
        return time.time()

    def release(self) -> None:
        self._process.terminate()

    def finish(self, seconds: float = 30) -> bool:
        try:
            self.output = self._process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            self._process.kill()
            self.output = self._process.communicate()[0]
        return self._process.returncode == 0 and "finished ok" in self.output
