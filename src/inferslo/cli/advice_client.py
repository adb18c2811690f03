"""How `inferslo advice` reaches a running agent."""

import ssl
from pathlib import Path
from typing import Any

import httpx

from inferslo.config.access import READ_TOKEN_VARIABLE, TOKEN_VARIABLE, from_environment
from inferslo.config.secrets import Secret
from inferslo.errors import UsageError


def ask(
    agent: str, token_file: Path | None, ca_file: Path | None, path: str, order: object
) -> dict[str, Any]:
    """Post an override to `path` under /v1/advice, or without one just read. Raises UsageError."""
    headers, trust = _authorization(token_file, reading=order is None), _trust(ca_file)
    try:
        url, method = f"{agent.rstrip('/')}/v1/advice{path}", "GET" if order is None else "POST"
        response = httpx.request(method, url, json=order, headers=headers, verify=trust or True, timeout=10)
        reply = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = "use a name that it lists, and give a private authority with --ca-file"
            raise UsageError(f"the agent's certificate is not trusted; {fix}") from None
        fix = "give its URL with --agent, with https:// if it has TLS"
        raise UsageError(f"no agent answered ({type(error).__name__}); {fix}") from None
    if response.status_code == 401:
        problem = "does not take this token" if headers else "needs a token"
        raise UsageError(f"the agent {problem}; give its own in INFERSLO_TOKEN, or with --token-file")
    if response.status_code in (400, 403, 503) and isinstance(reply, dict) and "detail" in reply:
        raise UsageError(str(reply["detail"]))
    if not isinstance(reply, dict) or "advice" not in reply:
        raise UsageError(f"that is not an agent (it answered {response.status_code}); check --agent")
    return reply


def _authorization(file: Path | None, *, reading: bool) -> dict[str, str]:
    secrets = [Secret(file=str(file))] if file else []
    secrets += [
        *(from_environment(READ_TOKEN_VARIABLE) if reading else ()),
        *from_environment(TOKEN_VARIABLE),
    ]
    return {"Authorization": f"Bearer {secrets[0].reveal()}"} if secrets else {}


def _trust(file: Path | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=file) if file else None
    except OSError:
        raise UsageError(
            f"--ca-file {file}: this is no readable file of PEM certificates; check it"
        ) from None
