"""How a server can tell a probe from a real request."""

import secrets

from inferslo import __version__
from inferslo.instrument.routes import PROBE_HEADER, PROBE_REQUEST_ID, PROBE_USER_AGENT


def new_request_id() -> str:
    return PROBE_REQUEST_ID + secrets.token_hex(8)


def marks(request_id: str) -> dict[str, str]:
    return {PROBE_HEADER: "1", "user-agent": PROBE_USER_AGENT + __version__, "x-request-id": request_id}
