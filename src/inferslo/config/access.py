"""The `access:` section: who may write to the agent and read from it, and TLS."""

import os
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from inferslo.config.base import FilePath, Section, as_list
from inferslo.config.secrets import Secret

TOKEN_VARIABLE, READ_TOKEN_VARIABLE = "INFERSLO_TOKEN", "INFERSLO_READ_TOKEN"


def _host_name(name: str) -> str:
    if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name, re.ASCII):
        raise ValueError("write a name without a scheme or port, such as slo.example.com or '*.example.com'")
    return name.lower().rstrip(".")


def from_environment(variable: str) -> tuple[Secret, ...]:
    """Return the token in this variable and the one in the file that VARIABLE_FILE names, where set."""
    path = os.environ.get(f"{variable}_FILE", "").strip()
    plain = [Secret(env=variable)] if os.environ.get(variable, "").strip() else []
    return (*([Secret(file=path)] if path else []), *plain)


_Tokens = Annotated[tuple[Secret, ...], BeforeValidator(as_list)]


class Tls(Section):
    certificate: FilePath
    """PEM, the server's own first and then any intermediates."""
    key: FilePath


class Access(Section):
    token: _Tokens | None = Field(default=None, min_length=1)
    """Allows everything. Listing two lets clients move from one to the other."""
    read_token: _Tokens | None = Field(default=None, min_length=1)
    """Allows reading only."""
    open_reads: bool = False
    """Lets anyone who can reach the agent read its tenants, routes and spend."""
    open_metrics: bool = False
    """Opens /metrics alone, for a scraper that can send no token."""
    hosts: Annotated[tuple[Annotated[str, AfterValidator(_host_name)], ...], BeforeValidator(as_list)] = ()
    """Further names by which the agent is reached."""
    tls: Tls | None = None

    @model_validator(mode="after")
    def _reads_are_open_or_guarded(self) -> Self:
        if self.open_reads and self.read_token:
            raise ValueError("with open_reads, read_token would guard nothing; remove one of them")
        return self

    @property
    def write_secrets(self) -> tuple[Secret, ...]:
        return self.token or from_environment(TOKEN_VARIABLE)

    @property
    def read_secrets(self) -> tuple[Secret, ...]:
        return self.read_token or from_environment(READ_TOKEN_VARIABLE)

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"
