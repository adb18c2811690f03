"""Whatever a file was saved as, to UTF-8 in which every line ends with a line feed."""

import codecs
import re

import numpy as np

_SIGNATURES = (
    (re.compile(rb"(\xff\xfe\0\0)"), "utf-32-le"),
    (re.compile(rb"(\0\0\xfe\xff)"), "utf-32-be"),
    (re.compile(rb"(\xff\xfe)|[\t-~]\0[\t-~]\0"), "utf-16-le"),
    (re.compile(rb"(\xfe\xff)|\0[\t-~]\0[\t-~]"), "utf-16-be"),
    (re.compile(rb"(\xef\xbb\xbf)?"), "utf-8"),
)
_LONE_RETURN = re.compile(rb"\r(?!\n)")


class Transcoder:
    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        """None until the first bytes have shown it."""
        self._undecoded = b""
        self._return = b""

    @property
    def held(self) -> int:
        """How many bytes have been taken and not yet passed on."""
        return len(self._undecoded) + self.source_length(self._return)

    def convert(self, data: bytes, *, final: bool) -> bytes:
        data, self._undecoded = self._undecoded + data, b""
        if self.encoding is None:
            if len(data) < 4 and not (final and data):
                self._undecoded = data
                return b""
            mark, self.encoding = next((m, name) for sign, name in _SIGNATURES if (m := sign.match(data)))
            data = data[len(mark[1] or b"") :]
        if self.encoding != "utf-8":
            decoder = codecs.getincrementaldecoder(self.encoding)("replace")
            data = decoder.decode(data, final).encode()
            self._undecoded = decoder.getstate()[0]
        data, self._return = self._return + data, b""
        if b"\r" not in data:
            return data
        if data.endswith(b"\r") and not final:
            data, self._return = data[:-1], b"\r"
        return _LONE_RETURN.sub(b"\n", data)

    def source_length(self, text: bytes | bytearray) -> int:
        """Return how many bytes of the input this converted text came from."""
        if self.encoding in (None, "utf-8"):
            return len(text)
        units = np.frombuffer(bytes(text), dtype=np.uint8)
        characters = int(np.count_nonzero(units & 0xC0 != 0x80))
        if self.encoding.startswith("utf-32"):
            return 4 * characters
        return 2 * (characters + int(np.count_nonzero(units >= 0xF0)))
