import gzip
import tracemalloc

import pytest
import zstandard

from inferslo.collector.compression import DamagedArchiveError, UnfinishedArchiveError, open_log

TEXT = b"".join(b"line %d\n" % n for n in range(20_000))
compressors = pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress], ids=["gzip", "zstd"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "no-suffix"


@pytest.mark.parametrize("content", [b"", b"x", TEXT], ids=len)
def test_plain_files_are_read_as_they_are(path, content):
    path.write_bytes(content)
    with open_log(path) as log:
        assert log.read() == content


@compressors
def test_every_member_is_read_and_padding_is_not(path, compress):
    path.write_bytes(compress(TEXT) + compress(b"") + compress(b"last\n") + bytes(1000))
    with open_log(path) as log:
        assert log.read() == TEXT + b"last\n"


def test_a_leading_skippable_frame_is_zstd(path):
    path.write_bytes(b"\x50\x2a\x4d\x18\x04\0\0\0size" + zstandard.compress(TEXT))
    with open_log(path) as log:
        assert log.read() == TEXT


@compressors
def test_a_cut_off_archive_is_not_taken_for_a_whole_one(path, compress):
    path.write_bytes(compress(TEXT)[:-20])
    with open_log(path) as log, pytest.raises(UnfinishedArchiveError, match="stops short"):
        log.read()


@compressors
def test_damage_is_reported_after_what_came_before_it(path, compress):
    path.write_bytes(compress(b"first\n") + b"not an archive")
    with open_log(path) as log:
        assert log.read1() == b"first\n"
        with pytest.raises(DamagedArchiveError, match="damaged"):
            log.read1()


@compressors
def test_a_bomb_is_streamed(path, compress):
    path.write_bytes(compress(bytes(100 << 20)))
    tracemalloc.start()
    with open_log(path) as log:
        size = sum(map(len, iter(lambda: log.read(1 << 20), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 100 << 20
    assert peak < 64 << 20
