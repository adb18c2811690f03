"""The tokens that the agent takes, and the one that a call offers."""

import base64
import hashlib
import hmac
import logging
from collections.abc import Sequence

from inferslo.config.secrets import Secret
from inferslo.errors import UsageError

log = logging.getLogger(__name__)


class Tokens:
    """Read anew for each call, so that replacing a file takes effect at once."""

    def __init__(self, setting: str, secrets: Sequence[Secret]) -> None:
        self._setting = setting
        self._secrets = secrets
        self._problem: str | None = None

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def problem(self) -> str | None:
        """Say why there is none, if none can be read. Of several, one that has been withdrawn is no fault."""
        return self._read()[1]

    def match(self, offered: str) -> bool | None:
        """Return None if none can be read."""
        values, problem = self._read()
        if problem and problem != self._problem:
            log.error("%s. Calls that need it are refused.", problem)
        self._problem = problem
        # Digests are all one length, so not even a token's length shows in the time taken.
        matches = [hmac.compare_digest(_digest(offered), _digest(value)) for value in values]
        return None if problem else any(matches)

    def _read(self) -> tuple[list[str], str | None]:
        values, problems = [], []
        for secret in self._secrets:
            try:
                values.append(secret.reveal())
            except UsageError as error:
                problems.append(f"{self._setting}: {error}")
        return values, problems[0] if problems and not values else None


def offered_in(authorization: str, *, basic: bool) -> str | None:
    """Return an Authorization header's bearer token or, with `basic`, its password."""
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "bearer":
        return value.strip() or None
    if scheme.lower() == "basic" and basic:
        try:
            return base64.b64decode(value).decode("latin-1").partition(":")[2].strip()
        except ValueError:
            return ""
    return None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
