"""Times, numbers and durations, one a line. A column must read as each of its values does alone."""

import numpy as np

from inferslo.collector.columns.numbers import to_numbers, to_seconds
from inferslo.collector.columns.times import to_instants
from inferslo.config.sources import Reading

_BERLIN = Reading(timezone="Europe/Berlin", date_order="day_first")
_CONVERTERS = (
    lambda values: to_instants(values, Reading())[0],
    lambda values: to_instants(values, _BERLIN)[0],
    lambda values: to_numbers(values),
    lambda values: to_numbers(values, "comma", whole=True),
    lambda values: to_seconds(values, 1000.0),
    lambda values: to_seconds(values, None, "comma"),
)


def check(data):
    convert = _CONVERTERS[sum(data[:1]) % len(_CONVERTERS)]
    values = data[1:].decode(errors="replace").split("\n")[:8]
    alone = np.concatenate([convert([value]) for value in values])
    together = convert(values * 24)[: len(values)]
    # Readers drop every negative value alike.
    np.testing.assert_array_equal(*(np.where(read < 0, -1, read) for read in (together, alone)))


def seeds():
    times = (
        "2026-03-01T12:00:00Z\n2026-10-25 02:30:00,5\n2026-03-01T12:00:00.123456789+05:30",
        "2026-03-29T02:30:00\n2026-03-29T02:30:00-0100",
        "01/Mar/2026:12:00:00 +0100\nSun, 1 March 2026 at 1:05 pm GMT\n1.3.26 12:00\n2026年3月1日",
        "1772366400\n1772366400123\n1772366400.5\n-",
    )
    amounts = ("12\n0.5\n1e3", "1,234.5\n1 234\n$0.10\nN/A", "1.5s\n80 ms\n1h30m\n12µs")
    yield from (
        bytes([choice]) + text.encode() for choice in range(len(_CONVERTERS)) for text in times + amounts
    )
