"""The agent's token and authority, from the environment. Read for each call, so that they can be replaced."""

import functools
import os
import ssl
from pathlib import Path

REFUSED = "set INFERSLO_TOKEN or INFERSLO_TOKEN_FILE, to the same token here and for the agent"
UNTRUSTED = "check the agent's name in its certificate, and give a private authority in INFERSLO_CA_FILE"


def authorization(*, reading: bool) -> dict[str, str]:
    """Return the header, if there is a token. Raise OSError, whose text does not show it."""
    token = (reading and _token("INFERSLO_READ_TOKEN")) or _token("INFERSLO_TOKEN")
    return {"Authorization": f"Bearer {token}"} if token else {}


def tls_context() -> ssl.SSLContext:
    """Raise OSError."""
    path = os.environ.get("INFERSLO_CA_FILE", "").strip() or None
    try:
        return _context(path, path and Path(path).stat().st_mtime)
    except OSError:
        raise OSError("INFERSLO_CA_FILE names no readable file of PEM certificates") from None


@functools.lru_cache(maxsize=1)
def _context(path: str | None, _changed_at: object) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=path)


def _token(variable: str) -> str:
    token = os.environ.get(variable, "")
    if path := os.environ.get(f"{variable}_FILE", "").strip():
        variable += "_FILE"
        try:
            token = Path(path).read_bytes().decode("utf-8-sig", "replace")
        except OSError as error:
            raise OSError(f"the file in {variable} cannot be read: {error.strerror}") from None
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise OSError(f"the token in {variable} is not one line of plain ASCII")
    return token
