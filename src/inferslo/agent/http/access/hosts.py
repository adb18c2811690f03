"""Tells the names by which people reach the agent from one that a web page has pointed at it.

Such a page (DNS rebinding) needs a name in the public DNS, and must use the agent's port.
"""

import ipaddress
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from inferslo.config.base import split_address
from inferslo.config.schema import Config

_NEVER_PUBLIC = ("*.localhost", "*.local", "*.internal", "*.localdomain", "*.home.arpa")
_PROXY_HEADERS = ("x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "forwarded", "via")


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach `HOST:PORT`."""
    host = split_address(address)[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Hosts:
    def __init__(self, config: Config) -> None:
        host, self._port = split_address(config.listen)
        # Elsewhere an agent has names that it cannot know, and under TLS its certificate does this job.
        self._checked = bool(config.access.hosts) or (is_loopback(config.listen) and not config.access.tls)
        own = (host, os.uname().nodename, urlsplit(config.agent_url).hostname or "")
        self._names = (*_NEVER_PUBLIC, *config.access.hosts, *(name.lower().rstrip(".") for name in own))

    def known(self, headers: Mapping[str, str]) -> bool:
        if not self._checked:
            return True
        try:
            parts = urlsplit(f"//{headers.get('host', '')}")
            name, port = (parts.hostname or "").rstrip("."), parts.port
        except ValueError:
            return False
        if "." not in name or _is_address(name) or any(fnmatchcase(name, each) for each in self._names):
            return True
        # A page can forge a proxy's headers, but it cannot leave the port out of Host.
        return port is None and self._port != 80 and any(header in headers for header in _PROXY_HEADERS)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
