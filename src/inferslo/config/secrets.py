"""Credentials by reference: the configuration says where one is, and never holds it."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import PlainValidator, ValidationInfo, model_validator

from inferslo.config.base import FilePath, Section, http_url
from inferslo.errors import UsageError

# A template may have put the secret itself where its variable's name belongs.
_PLAINLY_A_NAME = re.compile(r"[A-Z][A-Z0-9]{0,19}(_[A-Z0-9]{0,19})*")


class Secret(Section):
    env: str | None = None
    file: FilePath | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_place(cls, value: object) -> object:
        if not isinstance(value, dict) or len(value) != 1 or None in value.values():
            raise ValueError("secrets stay out of this file; write {env: NAME} or {file: PATH}")
        if "://" in str(value.get("file")):
            raise ValueError("`file` is a URL; put the secret in a file, and give that file's path")
        return value

    def reveal(self) -> str:
        """Read the value anew, so that a replaced file takes effect. The error does not show it."""
        if self.file is not None:
            place = f"the secret in {self.file}"
            try:
                value = Path(self.file).read_bytes().decode("utf-8-sig", "replace")
            except OSError as error:
                raise UsageError(f"cannot read {place} ({error.strerror}); check the path") from None
        else:
            name = self.env if _PLAINLY_A_NAME.fullmatch(self.env or "") else "that `env` names"
            place, value = f"the environment variable {name}", os.environ.get(self.env or "", "")
        value = value.strip()
        if not value:
            raise UsageError(f"{place} is empty or unset; put the secret there")
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"{place} is not one line of plain ASCII; put only the secret there")
        return value


def _url_or_secret(value: object, info: ValidationInfo) -> str | Secret:
    return http_url(value) if isinstance(value, str) else Secret.model_validate(value, context=info.context)


UrlOrSecret = Annotated[str | Secret, PlainValidator(_url_or_secret)]


def reveal_url(url: str | Secret) -> str:
    try:
        return http_url(url.reveal()) if isinstance(url, Secret) else url
    except ValueError as error:
        raise UsageError(f"{error}, and percent-encode any password in it") from None
