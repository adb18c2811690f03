import errno
import os
import weakref
import zlib
from types import SimpleNamespace

import psutil
import pytest
import zstandard

from inferslo.collector.decoder import decoders
from inferslo.collector.tail import DamagedCheckpointError, Follower, content, files, follower
from inferslo.config.limits import Limits
from inferslo.config.sources import Source
from inferslo.errors import UsageError
from tests.collector.tail.harness import append, beside, compress, numbered, text

A, B, C = (numbered(label, 5) for label in "abc")


def test_a_missing_folder_and_an_empty_log_are_waited_for(follow, tmp_path):
    reader = follow(log := tmp_path / "later/app.log")
    assert reader.settle() == []
    log.parent.mkdir()
    log.touch()
    assert reader.settle() == []
    assert reader.follower.health()[0].problem is None
    append(log, A)
    assert reader.read() == A


def test_rotated_files_from_before_the_first_start_are_never_read(follow, log):
    append(beside(log, ".1"), B)
    append(beside(log, ".2"), numbered("long", 50_000))
    compress(beside(log, ".2"))
    append(log, A)
    reader = follow(log)
    assert reader.settle() == A
    reader.stop()
    beside(log, ".2.gz").rename(beside(log, ".3.gz"))
    compress(beside(log, ".1").rename(beside(log, ".2")), ".zst")
    reader.start()
    assert reader.settle() == []


def test_rotated_files_that_the_pattern_matches_are_read(follow, log):
    append(beside(log, ".1"), A)
    compress(beside(log, ".1"))
    append(log, B)
    assert follow(f"{log}*").read() == A + B


@pytest.mark.parametrize("name", ["app-2.log", "app-errors.log", "app.log.lock", "app2.log", "web.log.1"])
def test_unrelated_neighbours_are_never_read(follow, log, name):
    append(log, A)
    reader = follow(log)
    reader.read()
    append(log.with_name(name), A[:1] + B)
    log.write_bytes(text(C))
    assert reader.settle() == C


def test_a_file_with_several_names_counts_once_for_the_first_source(follow, log, tmp_path):
    append(log, A)
    (tmp_path / "link.log").symlink_to(log)
    (tmp_path / "hard.log").hardlink_to(log)
    reader = follow(tmp_path / "*.log", tmp_path / "app*", log)
    assert reader.read() == A
    assert [health.files for health in reader.follower.health()] == [1, 0, 0]


def test_separate_logs_with_the_same_lines_each_count(follow, tmp_path):
    for name in ("worker-1.log", "worker-2.log"):
        append(tmp_path / name, A)
    reader = follow(tmp_path / "*.log")
    assert reader.read() == A + A
    reader.start()
    assert reader.read() == []


def test_editing_the_pattern_counts_nothing_again(follow, log, tmp_path):
    append(log, A)
    reader = follow(log)
    reader.read()
    for pattern in ("*.log", "nothing", "app.log*"):
        reader.start(tmp_path / pattern)
        assert reader.settle() == []


def test_rotation_beside_the_target_of_a_link_is_followed(follow, log, tmp_path):
    (links := tmp_path / "links").mkdir()
    (links / "pod.log").symlink_to(log)
    append(log, A)
    reader = follow(links / "*.log")
    reader.read()
    reader.stop()
    append(log, B)
    compress(log.rename(beside(log, ".20260301-120000")))
    append(log, C)
    reader.start()
    assert reader.read() == B + C


@pytest.mark.parametrize("pattern", ["**/*.log", "**", "*/*/app.log"])
def test_globs_reach_into_folders(follow, tmp_path, pattern):
    reader = follow(tmp_path / pattern)
    reader.read()
    (tmp_path / "a/b").mkdir(parents=True)
    append(tmp_path / "a/b/app.log", A)
    assert reader.read() == A


def test_a_path_with_glob_characters_that_names_a_file_is_that_file(follow, tmp_path):
    append(log := tmp_path / "app[1].log", A)
    append(tmp_path / "app1.log", B)
    reader = follow(log)
    assert reader.read() == A
    log.rename(beside(log, ".1"))
    assert reader.read() == []


def test_a_name_that_is_not_utf8_is_stored(follow, tmp_path):
    append(tmp_path / os.fsdecode(b"caf\xe9.log"), A)
    reader = follow(tmp_path / "*.log")
    assert reader.read() == A
    reader.start()
    assert reader.read() == []


@pytest.mark.parametrize(
    ("make", "remove", "problem"),
    [(os.mkdir, os.rmdir, "is a directory"), (os.mkfifo, os.unlink, "is a pipe")],
)
def test_something_other_than_a_file_is_reported_and_retried(follow, log, make, remove, problem):
    make(log)
    reader = follow(log)
    assert reader.read() == []
    assert problem in reader.follower.health()[0].problem
    remove(log)
    append(log, A)
    assert reader.read() == A
    assert reader.follower.health()[0].problem is None


def test_a_forbidden_log_is_reported_and_keeps_its_position(reader, log, monkeypatch):
    def forbid(*arguments):
        raise PermissionError(errno.EACCES, "Permission denied")

    append(log, A)
    reader.read()
    append(log, B)
    reader.start()
    with monkeypatch.context() as patch:  # File modes would not stop root.
        patch.setattr(os, "open", forbid)
        assert reader.settle() == []
        assert f"cannot read {log}: Permission denied; give" in reader.follower.health()[0].problem
    assert reader.read() == B
    assert reader.follower.health()[0].problem is None


def test_a_backlog_in_one_log_does_not_hold_up_another(follow, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "BLOCK", 1000)
    backlog = text(append(tmp_path / "a.log", numbered("a", 1000)))
    reader = follow(tmp_path / "*.log")
    reader.poll()
    assert reader.follower.health()[0].unread_bytes == len(backlog) - 1000
    append(tmp_path / "b.log", B)
    assert set(B) <= set(reader.poll())


def test_open_files_are_bounded(follow, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_OPEN", 5)
    before = psutil.Process().num_fds()
    reader = follow(tmp_path / "*.log")
    for label in "ab":
        lines = [append(tmp_path / f"w{n}.log", [f"{label} {n}"])[0] for n in range(30)]
        assert sorted(reader.read(after=10)) == sorted(lines)
        assert psutil.Process().num_fds() <= before + 5
    reader.stop()
    assert psutil.Process().num_fds() <= before


def test_the_checkpoint_stays_small_and_holds_no_text(reader, log):
    for day in range(100):
        log.write_bytes(text(numbered(f"secret {day}", 100)) + b"secret half")
        reader.read(after=86400)
        reader.read(after=10)
    assert len(reader.stored) < 5000
    assert b"secret" not in zlib.decompress(reader.stored)


def test_an_idle_poll_has_nothing_to_store(reader, log):
    append(log, A)
    reader.read()
    assert reader.follower.poll(reader.now + 100) == []
    assert reader.follower.checkpoint() is None


def test_a_newer_releases_checkpoint_is_refused():
    with pytest.raises(UsageError, match="newer release"):
        Follower([], decoders(Limits()), zlib.compress(b"\x02 of any layout"))


def test_damage_to_a_checkpoint_never_passes_for_a_newer_release(follow, log):
    reader = follow(log)
    append(log, A)
    reader.read()
    stored = reader.stored
    cut = [stored[:length] for length in range(len(stored))]
    flipped = [start + bytes([stored[len(start)] ^ 0x83]) + stored[len(start) + 1 :] for start in cut]
    for damaged in (*cut, *flipped, zlib.compress(b"\x01junk")):
        with pytest.raises(DamagedCheckpointError):
            Follower([], decoders(Limits()), damaged)


def test_archives_with_wide_windows_are_unpacked_one_at_a_time(follow, tmp_path, monkeypatch):
    frames, at_once = weakref.WeakSet(), []

    class Frame:
        def __init__(self, real):
            self._real = real
            frames.add(self)

        def __getattr__(self, name):
            at_once.append(len(frames))
            return getattr(self._real, name)

    usual = zstandard.ZstdDecompressor
    unpacker = SimpleNamespace(decompressobj=lambda: Frame(usual().decompressobj()))
    monkeypatch.setattr(zstandard, "ZstdDecompressor", lambda: unpacker)
    monkeypatch.setattr(content, "MAX_SCAN_BYTES", 1 << 18)
    reader, logs = follow(tmp_path / "*"), {name: numbered(name, 60_000) for name in "xyz"}
    reader.read()
    for name, lines in logs.items():
        wide = zstandard.ZstdCompressionParameters(window_log=24, hash_log=10, chain_log=10, strategy=1)
        packer = zstandard.ZstdCompressor(compression_params=wide).compressobj()
        (tmp_path / f"{name}.zst").write_bytes(packer.compress(text(lines)) + packer.flush())
        reader.poll(), reader.poll()
    reader.settle()
    assert sorted(reader.lines) == [line for lines in logs.values() for line in lines]
    assert max(at_once) == 1


def test_the_real_decoder_resumes_at_any_byte(log):
    line = b'{"ts":"2026-03-01T12:00:00Z","status":"ok","latency_ms":12}\n'
    stored, requests = None, 0
    for byte in line * 3:
        append(log, bytes([byte]))
        reading = Follower([Source(path=str(log))], decoders(Limits()), stored)
        for delivery in reading.poll(0):
            assert not delivery.decoded.rejected
            requests += delivery.decoded.requests
        stored = reading.checkpoint() or stored
        reading.close()
    assert requests == 3
