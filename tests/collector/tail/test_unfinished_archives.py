"""A compressor's output is seen before it is whole, and often under a temporary name."""

import pytest

from tests.collector.tail.harness import COMPRESSORS, append, beside, numbered

NAMES = [
    "{}.tmp",  # kubelet
    "{}.gz",  # gzip and logrotate
    "{}.gz.tmp",
    "{}.zst.part",
    "{}.gz.Xa93bQ",
    "{}.tmp.4711",
    "tmpk2j9x1ab",
]


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("pattern", ["0.log", "*.log*", "*"])
@pytest.mark.parametrize("name", NAMES)
def test_an_unfinished_archive_counts_nothing_again(follow, tmp_path, name, pattern, restart):
    log, suffix = tmp_path / "0.log", ".zst" if ".zst" in name else ".gz"
    written = append(log, numbered("old", 9000))
    reader = follow(tmp_path / pattern)
    reader.read()
    rotated = log.rename(beside(log, ".20260301-120000"))
    written += append(log, numbered("new", 10))
    reader.read(10)

    unfinished, packed = tmp_path / name.format(rotated.name), COMPRESSORS[suffix](rotated.read_bytes())
    half = len(packed) // 2
    for part in (b"", packed[:2], packed[2:20], packed[20:half], packed[half:]):
        append(unfinished, part)
        if restart:
            reader.start()
        reader.read(1)
    unfinished.rename(beside(rotated, suffix))
    reader.read(1)
    rotated.unlink()
    reader.settle()
    assert (reader.lines, reader.follower.gaps) == (written, {})


def test_an_archive_of_another_log_is_read(follow, tmp_path):
    written = append(tmp_path / "a.log", numbered("a", 100))
    reader = follow(tmp_path / "*")
    reader.read()
    other = numbered("b", 100)
    append(tmp_path / "b.tmp", COMPRESSORS[".gz"]("".join(f"{line}\n" for line in other).encode()))
    reader.settle()
    assert reader.lines == written + other


def test_a_report_leaves_out_an_unfinished_archive(cli, tmp_path):
    log = tmp_path / "0.log.20260301-120000"
    append(log, [f'{{"status": "ok", "latency_ms": {n}}}' for n in range(9000)])
    packed = COMPRESSORS[".gz"](log.read_bytes())
    append(beside(log, ".tmp"), packed[: len(packed) // 2])
    assert cli("report", tmp_path / "*.log*", "--format", "json").json()["requests"] == 9000
