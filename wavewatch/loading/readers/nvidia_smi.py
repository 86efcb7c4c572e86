"""The output of `nvidia-smi -q -x`."""

from wavewatch.formats.nvidia_smi import is_report, read_report
from wavewatch.loading.contract import Reading, TextReader


def read(text: str) -> Reading:
    gpus, notes = read_report(text)
    return Reading(gpus=tuple(gpus), notes=tuple(notes))


READER = TextReader("nvidia-smi -q -x output", is_report, read)
