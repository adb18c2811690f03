import pytest

from tests.collector.tail.harness import Reader


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


@pytest.fixture
def follow():
    readers = []

    def start(*patterns):
        readers.append(Reader(*patterns))
        return readers[-1]

    yield start
    for reader in readers:
        reader.stop()


@pytest.fixture(params=["", "*"], ids=["path", "glob"])
def reader(request, follow, log):
    """Follows the log, which does not exist yet, by its path or by a glob that matches rotated names too."""
    reader = follow(f"{log}{request.param}")
    assert reader.read() == []
    return reader


@pytest.fixture(params=[False, True], ids=["running", "down"])
def unseen(request, reader):
    """Wraps changes that happen between two polls, or between a kill and a restart."""

    class Unseen:
        def __enter__(self):
            if request.param:
                reader.stop()

        def __exit__(self, *error):
            if request.param:
                reader.start()

    return Unseen()
