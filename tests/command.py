"""Runs the real command, as a user does."""

import json
import subprocess
import sys

WAVEWATCH = [sys.executable, "-m", "wavewatch"]


def wavewatch(*arguments, **options):
    return subprocess.run([*WAVEWATCH, *map(str, arguments)], capture_output=True, text=True, **options)


def wavewatch_json(command, *arguments):
    result = wavewatch(command, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
