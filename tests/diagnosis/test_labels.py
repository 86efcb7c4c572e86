"""The words of a title claim no more than the incident does."""

import pytest

from wavewatch.diagnosis.labels import headline
from wavewatch.model.causes import Cause


@pytest.mark.parametrize(
    ("incident", "words"),
    [
        ("job suspected data-loader fix-job", "A rank waits for its data loader"),
        ("job suspected unknown investigate", "GPUs are stalled; cause unknown"),
        ("job slow gpu-hardware investigate", "A GPU is suspect (slow)"),
        ("gpu remap-pending gpu-hardware reset-gpu", "A GPU has failed (remap pending)"),
        ("gpu fabric-failed gpu-hardware investigate", "A GPU has failed (fabric failed)"),
        ("node driver-warning driver investigate", "A GPU is suspect (driver warning)"),
        ("pool pool-full gpu-memory investigate", "A memory pool is nearly full"),
        ("node silent node-down investigate", "A node is silent"),
        ("fleet silent node-down investigate", "Many at once: A node is silent"),
        ("node new-verdict new-cause investigate", "New cause (new verdict)"),
    ],
)
def test_headlines(incident, words):
    subject, verdict, kind, action = incident.split()
    assert headline(Cause(kind=kind, domain="unknown", action=action), subject, verdict) == words
