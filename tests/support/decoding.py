"""Reading bytes through the real decoder, whole or in pieces."""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from inferslo.collector.decoder import decoders
from inferslo.collector.findings import UNSETTLED
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading


@dataclass
class Result:
    requests: list = field(default_factory=list)
    rejected: Counter = field(default_factory=Counter)
    ignored: int = 0
    notices: Counter = field(default_factory=Counter)
    doubts: list = field(default_factory=list, compare=False)
    """These are about the stream so far, which a restart forgets."""
    rejections: list = field(default_factory=list, compare=False)
    messages: str = field(default="", compare=False)
    states: list = field(default_factory=list, compare=False)
    detected: object = field(default=None, compare=False)

    def add(self, decoded):
        self.requests += [batch.request(row) for batch in decoded.batches for row in range(len(batch))]
        self.rejected += decoded.rejected
        self.ignored += decoded.ignored
        self.rejections += decoded.rejections
        for notice in decoded.notices:
            if notice.kind == UNSETTLED:
                self.doubts.append(notice.message)
            else:
                self.notices[notice.kind] += notice.count
        self.messages += "".join(f"{said.message}\n" for said in decoded.rejections + decoded.notices)

    def column(self, name):
        return [getattr(request, name) for request in self.requests]


def decode(data, *, cuts=(), restart=False, limits=None, **settings):
    """Feed `data`, cut at these offsets. With `restart`, a new decoder resumes at every cut."""
    data = data.encode() if isinstance(data, str) else data
    make, reading, result = decoders(Limits(**limits or {})), Reading(**settings), Result()
    decoder = make(reading, None)
    for start, end in pairwise([0, *sorted(cuts), len(data)]):
        if restart:
            snapshot = decoder.snapshot()
            assert 0 <= snapshot.held <= start
            result.states.append(snapshot.state)
            decoder, start = make(reading, snapshot.state), start - snapshot.held
        result.add(decoder.feed(data[start:end]))
    result.add(decoder.finish())
    result.detected = decoder.detected
    return result


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_one(record, **settings):
    """Return the request that one JSON record makes."""
    (request,) = decode(jsonl(record), **settings).requests
    return request
