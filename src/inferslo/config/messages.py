"""Turns the schema's findings into a cause and a fix."""

import re
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from inferslo.config.base import FaultInsideError, suggest
from inferslo.config.document import Location

_SHAPES = {
    "model_type": "must be a mapping; write `key: value` lines, indented under it",
    "dict_type": "must be a mapping; write `key: value` lines, indented under it",
    "tuple_type": "must be a list; start each entry with `- `",
    "list_type": "must be a list; start each entry with `- `",
    "string_type": "must be one piece of text; write a single value",
    "int_parsing": "must be a whole number; write one such as 100",
    "float_parsing": "must be a number; write one such as 14.4",
    "bool_parsing": "must be true or false; write one of them",
    "too_short": "is empty; give at least one value, or remove the key",
    "string_too_short": "is empty; give a value, or remove the key",
}


def location_of(error: ErrorDetails) -> Location:
    cause = error.get("ctx", {}).get("error")
    return (*error["loc"], *(cause.location if isinstance(cause, FaultInsideError) else ()))


def explain(error: ErrorDetails, schema: type[BaseModel]) -> str:
    kind, location = error["type"], error["loc"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "missing":
        return f"{location[-1]} is missing; add it"
    if kind == "extra_forbidden":
        return f"unknown key; {suggest(str(location[-1]), _keys_at(schema, location[:-1]))}"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"not a known choice; {suggest(str(error['input']), choices)}"
    return _SHAPES.get(kind) or f"{error['msg'].replace('Input should', 'must')}; change the value"


def is_other_branch(error: ErrorDetails, errors: list[ErrorDetails]) -> bool:
    """Whether this only says that a list of tiers, say, is not a policy's name, beside the real fault."""
    parent = error["loc"][:-1]
    return (
        bool(parent)
        and str(error["loc"][-1]).startswith("literal[")
        and any(other is not error and other["loc"][: len(parent)] == parent for other in errors)
    )


def _keys_at(schema: type[BaseModel], location: Location) -> list[str]:
    fields = {field.alias or name: field for name, field in schema.model_fields.items()}
    for index, step in enumerate(location):
        if step in fields:
            inner = _sections_in(fields[str(step)].annotation)
            return [key for section in inner for key in _keys_at(section, location[index + 1 :])]
    return list(fields)


def _sections_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
