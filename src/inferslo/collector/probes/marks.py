"""How a server can tell a probe from a real request."""

import secrets

from inferslo import __version__

HEADER = "x-inferslo-probe"
USER_AGENT_PREFIX = "inferslo-probe/"
REQUEST_ID_PREFIX = "inferslo-probe-"


def new_request_id() -> str:
    return REQUEST_ID_PREFIX + secrets.token_hex(8)


def marks(request_id: str) -> dict[str, str]:
    return {HEADER: "1", "user-agent": USER_AGENT_PREFIX + __version__, "x-request-id": request_id}
