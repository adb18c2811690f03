"""The encoding of a saved file: a configuration, a log that is read once, or nvidia-smi's output."""

SAMPLE_BYTES = 2**16

_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")


def detect_encoding(content: bytes) -> str:
    """Return the codec that fits the first SAMPLE_BYTES, or else UTF-8.

    Given every codec, charset-normalizer takes Western text for cp1250, and UTF-8 with one damaged
    character for cp932. So it chooses among those that Windows and Excel write.
    """
    sample = content[:SAMPLE_BYTES]
    rivals = list(_WIDE) if b"\0" in sample else []
    if not sample.isascii() and sample.decode(errors="ignore").isascii():
        rivals.append("cp1252")
    if not rivals:
        return "utf-8"
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=["utf_8", *rivals]).best()
    return best.encoding.replace("_", "-") if best else "utf-8"
