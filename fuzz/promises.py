"""What must hold of anything that a reader hands on."""

import math
import re

import numpy as np

from inferslo.instrument.meanings import ERROR_KINDS
from inferslo.records import ERROR_KIND, FLAGS, LABELS, NUMBERS, Outcome
from inferslo.units import DAY

_LARGEST = {"ts": 1e10, "seconds": 7 * DAY, "tokens": 1e9, "usd": 1e6, "attempts": 1e6}
_WORD = re.compile(r"[a-z_]+")
_POISON = re.compile(r"(?<![\w/-])(?:nan|inf|infinity)(?![\w-])|\de\+\d\d\d|\d{25}|(?:,\d\d\d){7}", re.I)


def check_decoded(decoded, label_length=200):
    for word in (*decoded.rejected, *(notice.kind for notice in decoded.notices)):
        assert _WORD.fullmatch(word)
    for said in decoded.rejections + decoded.notices:
        assert len(said.message.encode()) < 4000
    assert min(decoded.rejected.values(), default=0) >= 0 and decoded.ignored >= 0
    for batch in decoded.batches:
        _check_batch(batch, label_length)


def _check_batch(batch, label_length):
    assert batch.outcome.dtype == np.uint8 and (batch.outcome < len(Outcome)).all()
    for name in NUMBERS:
        column = getattr(batch, name)
        assert column.shape == (len(batch),) and column.dtype == np.float64
        assert not ((column < 0) | (column > _LARGEST[name.rpartition("_")[2]])).any(), name
    for name, column in batch.labels.items():
        assert name in (*LABELS, *FLAGS, ERROR_KIND) and len(column.codes) == len(batch)
        for text in (column.values[code] for code in set(column.codes.tolist())):
            if name == ERROR_KIND:
                assert not text or text in ERROR_KINDS
            else:
                assert len(text.encode().decode()) <= label_length
            assert name not in FLAGS or text in ("", "true", "false")
    for texts in filter(None, (batch.request_ids, batch.call_ids, batch.traceparents)):
        assert len(texts) == len(batch)
        assert all(len(text.encode()) <= 1024 for text in texts if text)


def check_samples(samples):
    """The bound leaves room to add up and to square any number of them."""
    for sample in samples:
        assert math.isfinite(sample.value) and 0 <= sample.value < 1e30, sample
        assert all(len(value.encode().decode()) <= 200 for _, value in sample.labels)


def poison_in(text):
    """Return the places where a page shows a number that is not finite, or is absurd."""
    return [text[max(found.start() - 60, 0) : found.end() + 20] for found in _POISON.finditer(text)]
