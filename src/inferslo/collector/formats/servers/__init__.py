"""The logs of inference servers and proxies, one module each."""

from inferslo.collector.formats.base import Format
from inferslo.collector.formats.servers.llama_server import LlamaServer
from inferslo.collector.formats.servers.ollama import Ollama

FORMATS: tuple[type[Format], ...] = (Ollama, LlamaServer)
"""Asked in this order, before the generic formats."""
