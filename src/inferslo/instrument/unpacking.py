"""Undoes a Content-Encoding on our copy of a body, a bounded piece at a time."""

import importlib
import importlib.util
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Feed = Callable[[bytes], object]

_PIECE_BYTES = 64 * 1024


def unpacking(encodings: str, feed: Feed) -> Feed | None:
    """Return a function that takes the encoded bytes, or None if they cannot be read here."""
    for name in encodings.lower().replace(",", " ").split():
        if name in ("gzip", "x-gzip", "deflate"):
            feed = _Inflater(feed).feed
        elif name == "zstd" and importlib.util.find_spec("zstandard"):
            feed = _zstd(feed)
        elif name == "br" and importlib.util.find_spec("brotli"):
            feed = _brotli(feed)
        elif name != "identity":
            return None
    return feed


class _Inflater:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._inflater: Any = None

    def feed(self, data: bytes) -> None:
        while data:
            if self._inflater is None or self._inflater.eof:
                # Some servers send "deflate" without its zlib header.
                headed = data[0] == 0x1F or data[0] & 0x0F == 8
                self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS if headed else -zlib.MAX_WBITS)
            while piece := self._inflater.decompress(data, _PIECE_BYTES):
                self._feed(piece)
                if self._inflater.eof:
                    break
                data = self._inflater.unconsumed_tail
            data = self._inflater.unused_data


def _zstd(feed: Feed) -> Feed:
    import zstandard

    sink: Any = SimpleNamespace(write=feed)
    return zstandard.ZstdDecompressor().stream_writer(sink, write_size=_PIECE_BYTES).write


def _brotli(feed: Feed) -> Feed:
    decompressor = importlib.import_module("brotli").Decompressor()

    def unpack(data: bytes) -> None:
        while piece := decompressor.process(data, output_buffer_limit=_PIECE_BYTES):
            feed(piece)
            data = b""

    return unpack
