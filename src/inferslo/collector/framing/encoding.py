"""Converts a saved file to UTF-8, which is all that the decoder reads."""

import codecs

from inferslo.config.encoding import SAMPLE_BYTES, detect_encoding


class Transcoder:
    """Holds the first bytes back until they show the encoding, so it is not for a followed log."""

    def __init__(self) -> None:
        self.encoding: str | None = None
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None

    def convert(self, data: bytes, *, final: bool) -> bytes:
        if self.encoding is None:
            self._head += data
            if not self._head or (len(self._head) < SAMPLE_BYTES and not final):
                return b""
            data, self._head = self._head, b""
            self.encoding = detect_encoding(data)
            if self.encoding != "utf-8":
                self._decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        return self._decoder.decode(data, final).encode() if self._decoder else data


def to_utf8(content: bytes) -> bytes:
    return Transcoder().convert(content, final=True)
