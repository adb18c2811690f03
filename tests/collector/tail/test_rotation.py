import os
import shutil

import pytest

from inferslo.collector.tail import content, follower
from tests.collector.tail.harness import COMPRESSORS, append, beside, compress, copytruncate, numbered, text

A, B, C, D = (numbered(label, 5) for label in "abcd")


def test_a_half_written_line_waits_for_its_newline(reader, log, unseen):
    append(log, b"whole\nhal")
    assert reader.settle() == ["whole"]
    with unseen:
        append(log, b"f\n")
    assert reader.read() == ["half"]


def test_lines_read_but_not_stored_are_read_again(reader, log):
    append(log, A)
    reader.read()
    append(log, B)
    assert reader.follower.poll(reader.now)
    reader.start()
    assert reader.read() == B


@pytest.mark.parametrize(
    "name", ["app.log.1", "app.log-20260301", "app-2026-03-01.log", "app.1.log", "app.log.old", "other-name"]
)
def test_a_renamed_log_is_read_to_its_end_and_for_late_writes(reader, log, unseen, name):
    append(log, A)
    reader.read()
    with unseen:
        append(log, B)
        old = log.rename(log.with_name(name))
        append(log, C)
    assert reader.settle() == B + C
    with unseen:
        append(old, D)
    assert reader.read(after=86400) == D


def test_a_log_moved_to_another_folder_is_followed_there(reader, log, tmp_path):
    append(log, A)
    reader.read()
    (tmp_path / "old").mkdir()
    old = log.rename(tmp_path / "old/app.log")
    reader.settle()
    append(old, B)
    assert reader.read() == B


def test_a_copy_in_another_folder_is_found_if_that_is_a_source_too(follow, log, tmp_path):
    (old := tmp_path / "old").mkdir()
    append(log, A)
    reader = follow(log, old / "*")
    reader.read()
    append(log, B)
    shutil.copyfile(log, old / "app.log.1")
    assert reader.read() == B
    append(old / "app.log.1", append(log, C))
    os.truncate(log, 0)
    assert reader.settle() == C


def test_a_deleted_log_is_read_while_it_is_written_and_then_let_go(reader, log, caplog):
    with log.open("ab", buffering=0) as writer:
        reader.read()
        log.unlink()
        for lines in (A, B, C):
            writer.write(text(lines))
            assert reader.read(after=500) + reader.read(after=500) == lines
    reader.settle()
    assert reader.follower.health()[0].files == 0
    assert not caplog.messages


def test_lines_written_between_the_last_read_and_the_copy_are_recovered(reader, log, unseen):
    append(log, A)
    reader.read()
    with unseen:
        append(log, B)
        copytruncate(log)
        regrown = append(log, numbered("regrown", 50))
    assert reader.settle() == B + regrown


def test_a_log_rewritten_to_the_same_size_and_time_is_read_again(reader, log):
    append(log, A)
    reader.read()
    before = log.stat()
    log.write_bytes(text(B))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reader.read() == B


def test_a_copy_that_is_still_being_written_is_not_counted(reader, log):
    append(log, A)
    reader.read()
    append(beside(log, ".1"), text(A)[:40])
    assert reader.settle() == []
    reader.start()
    append(log, B)
    append(beside(log, ".1"), text(A + B)[40:])
    os.truncate(log, 0)
    assert reader.settle() == B


def test_a_copy_that_lacks_the_last_lines_read_is_not_counted(reader, log, unseen):
    append(log, A)
    shutil.copyfile(log, beside(log, ".1"))
    append(log, B)
    reader.read()
    with unseen:
        os.truncate(log, 0)
    assert reader.settle() == []
    with unseen:
        compress(beside(log, ".1").rename(beside(log, ".2")))
        append(beside(log, ".1"), ["tiny"])
    assert reader.settle() == ["tiny"]
    assert not reader.follower.gaps


def test_a_copy_may_overwrite_the_one_before(reader, log, unseen):
    for first, second in ((A, B), (C, D)):
        append(log, first)
        reader.read()
        with unseen:
            append(log, second)
            copytruncate(log)
        reader.settle()
    assert reader.lines == A + B + C + D


@pytest.mark.parametrize("hole", [0, 3 << 20])
def test_the_hole_left_by_a_writer_without_append_mode_is_skipped(reader, log, unseen, hole, monkeypatch):
    monkeypatch.setattr(content, "MAX_SCAN_BYTES", 1 << 20)
    with log.open("wb", buffering=0) as writer:
        writer.seek(hole)
        writer.write(text(A))
        reader.read()
        with unseen:
            writer.write(text(B))
            copytruncate(log)
            writer.write(text(C))
        assert reader.settle() == B + C
        writer.write(text(D))
    assert reader.read() == D


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_generations_never_seen_are_read_oldest_first(reader, log, unseen, suffix):
    append(log, A[:2])
    reader.read()
    with unseen:
        append(log, A[2:])
        compress(log.rename(beside(log, ".3")), suffix)
        append(beside(log, ".2"), B)
        compress(beside(log, ".2"), suffix)
        append(beside(log, ".1"), C)
        append(log, D)
    assert reader.settle() == A[2:] + B + C + D


def test_a_large_archive_is_searched_a_little_at_each_poll(follow, log, monkeypatch):
    monkeypatch.setattr(content, "MAX_SCAN_BYTES", 1 << 20)
    append(log, (b"x" * 9999 + b"\n") * 400)
    reader = follow(log)
    reader.read()
    reader.stop()
    append(log, A)
    compress(log.rename(beside(log, ".1")), ".zst")
    append(log, B)
    reader.start()
    assert (reader.poll(), reader.follower.behind) == ([], True)
    reader.now += 20
    assert reader.poll() == B, "the live log waits only so long for older lines"
    assert reader.read() == A


def test_a_restart_in_the_middle_of_an_archive_carries_on(reader, log, monkeypatch):
    monkeypatch.setattr(follower, "BLOCK", 1000)
    lines = append(beside(log, ".1"), numbered("a", 200))
    compress(beside(log, ".1"))
    while reader.poll():
        reader.start()
    assert reader.lines == lines


def test_a_new_log_on_the_old_inode_is_read_from_its_start(reader, log, unseen):
    append(log, A)
    reader.read()
    with unseen:
        log.write_bytes(text(B + C))
    assert reader.read() == B + C


def test_generations_that_start_alike_each_count(reader, log, unseen):
    banner = numbered("banner", 500)
    append(log, banner + A)
    reader.read()
    with unseen:
        copytruncate(log, ".2")
        append(beside(log, ".1"), banner + B)
        append(log, banner + C + D)
    assert reader.settle() == banner + B + banner + C + D


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_renamed_log_is_told_from_a_new_one_of_identical_lines(reader, log, unseen, count):
    append(log, ["same"] * 3)
    reader.read()
    with unseen:
        append(log, ["same"])
        log.rename(beside(log, ".1"))
        append(log, ["same"] * count)
    assert len(reader.settle()) == 1 + count


def test_identical_lines_count_again_once_the_log_was_seen_empty(reader, log):
    for _ in range(3):
        append(log, A)
        assert reader.read() == A
        os.truncate(log, 0)
        reader.read()


def test_logs_of_a_few_bytes_are_told_apart(reader, log, unseen):
    append(log, ["a"])
    reader.read()
    with unseen:
        append(log, ["b"])
        copytruncate(log)
        append(log, ["c"])
    assert reader.settle() == ["b", "c"]


@pytest.mark.parametrize(("last", "wait"), [("{}", 6), ("status=ok", 61)])
def test_the_last_line_of_a_rotated_log_needs_no_newline(reader, log, unseen, last, wait):
    append(log, last.encode().rjust(10))
    reader.read()
    with unseen:
        log.rename(beside(log, ".1"))
    assert reader.read() + reader.read(after=wait - 3) == []
    assert reader.read(after=3) == [last.rjust(10)]
    reader.start()
    assert reader.settle() == []


@pytest.mark.parametrize("backup", [None, "~"])
def test_an_atomic_rewrite_with_more_lines_adds_only_those(reader, log, unseen, backup):
    append(log, A)
    reader.read()
    with unseen:
        append(log, B)
        append(beside(log, ".tmp"), A + B + C)
        if backup:
            log.rename(beside(log, backup))
        beside(log, ".tmp").replace(log)
    assert reader.settle() == B + C


def test_a_writer_that_keeps_the_replaced_file_is_still_heard(reader, log):
    with log.open("ab", buffering=0) as writer:
        writer.write(text(A))
        reader.read()
        append(beside(log, ".tmp"), A + B)
        beside(log, ".tmp").replace(log)
        writer.write(text(C))
        assert sorted(reader.read()) == B + C


def test_logs_restored_elsewhere_are_not_counted_again(follow, tmp_path):
    (here := tmp_path / "here").mkdir()
    append(here / "app.log.2", D)
    append(log := here / "app.log", A)
    reader = follow(log)
    reader.read()
    compress(log.rename(beside(log, ".1")))
    append(log, B)
    reader.read()
    reader.stop()
    shutil.copytree(here, tmp_path / "there", copy_function=shutil.copyfile)
    shutil.rmtree(here)
    append(tmp_path / "there/app.log", C)
    reader.start(tmp_path / "there/app.log")
    assert reader.settle() == C


def test_lines_known_to_be_lost_are_one_gap(reader, log, unseen, monkeypatch, caplog):
    monkeypatch.setattr(follower, "BLOCK", len(text(A)))
    append(log, A + B)
    reader.poll()
    with unseen:
        os.truncate(log, 0)
    reader.settle()
    assert reader.follower.gaps == {reader.patterns[0]: 1}
    reader.start()
    reader.settle()
    assert not reader.follower.gaps
    (message,) = caplog.messages
    assert f"at least {len(text(B))} bytes of {log}" in message


def test_a_truncation_without_a_copy_is_a_gap_since_lines_may_be_lost(reader, log, caplog):
    append(log, A)
    reader.read()
    os.truncate(log, 0)
    reader.settle()
    assert reader.follower.gaps.total() == 1
    assert ["no copy was found" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("completed", [False, True])
def test_an_archive_with_nothing_readable_is_one_gap_unless_it_is_completed(reader, log, completed):
    reader.read()
    lines = numbered("a", 2000)
    packed = COMPRESSORS[".gz"](text(lines))
    append(beside(log, ".1.gz"), packed[:20])
    assert reader.read() == []
    if completed:
        append(beside(log, ".1.gz"), packed[20:])
    assert reader.settle() == (lines if completed else [])
    assert reader.follower.gaps.total() == (not completed)
    reader.start()
    assert (reader.settle(), reader.follower.gaps.total()) == ([], 0)


def test_a_cut_off_archive_gives_what_it_has_and_a_gap(reader, log, caplog):
    lines = append(beside(log, ".1"), numbered("a", 2000))
    compress(beside(log, ".1"))
    os.truncate(beside(log, ".1.gz"), 2000)
    whole = reader.settle()[:-1]
    assert whole and whole == lines[: len(whole)]
    assert sum(reader.follower.gaps.values()) == 1
    assert "gzip data stops short" in caplog.text
