import pytest

from tests.serving import Server


@pytest.fixture
def plain(tmp_path, receiver):
    """Like `server`, on SQLite alone."""
    with Server(tmp_path, webhook=[receiver.url]) as running:
        yield running
