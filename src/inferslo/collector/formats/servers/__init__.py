"""The logs of inference servers and proxies, one module each."""

from inferslo.collector.formats.base import Format

FORMATS: tuple[type[Format], ...] = ()
"""Asked in this order, before the generic formats."""
