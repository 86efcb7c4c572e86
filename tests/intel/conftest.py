import pytest

from tests.intel.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root").add_card()
