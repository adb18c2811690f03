"""After a write to the ledger fails, a new follower goes back to the stored positions."""

import pytest

from tests.collector.tail.harness import append, numbered, text


@pytest.mark.parametrize("stored", [0, 5], ids=["no position", "a position"])
def test_a_deleted_log_is_read_again_from_what_was_stored(reader, log, stored):
    written = append(log, numbered("counted", stored))
    reader.read()
    with log.open("ab", buffering=0) as writer:
        writer.write(text(unstored := numbered("unstored", 20)))
        reader.follower.poll(reader.now + 1)
        log.unlink()
        writer.write(text(late := numbered("late", 3)))
    astray, reader.follower = reader.follower, None
    astray.suspend()
    reader.start()
    reader.follower.succeed(astray)
    reader.settle()
    assert (reader.lines, reader.follower.gaps) == (written + unstored + late, {})
