"""The catalogue of assumptions: the one in this package, or a user's edited copy."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from inferslo.config.base import FaultInsideError, Seconds, Section, as_list
from inferslo.config.cost import Dollars
from inferslo.config.document import Document
from inferslo.config.messages import explain, location_of
from inferslo.config.plan import Billions, Discount, Hours, MachineName, Spares, Tokens, Utilization, quantity
from inferslo.errors import UsageError
from inferslo.planning.placement.scenario import rounded

BUILT_IN = Path(__file__).with_name("catalogue.yaml")
API = "api"
"""Stands where a machine's name may."""


def _range(value: object) -> object:
    figures = as_list(value)
    if not isinstance(figures, list | tuple) or len(figures) not in (1, 2):
        raise ValueError("write one number, or two as [low, high]")
    return figures


_Speeds = Annotated[tuple[Annotated[float, quantity("130", 0.01, 1e9)], ...], BeforeValidator(_range)]
_Factor = Annotated[float, quantity("2", 1, 1000)]


class MachineEntry(Section):
    name: Annotated[MachineName, Field(min_length=1, max_length=40)]
    kind: Literal["gpu", "cpu"]
    largest_model: Billions
    usd_per_hour: Annotated[tuple[Dollars, ...], BeforeValidator(_range)] | None = None
    input_tokens_per_second: _Speeds
    output_tokens_per_second: _Speeds


class Catalogue(Section):
    date: date
    model_size: Billions
    machines: tuple[MachineEntry, ...] = Field(min_length=1, max_length=50)
    api_model: str = Field(min_length=1)
    input_tokens: Annotated[Tokens, Field(ge=1)]
    output_tokens: Tokens
    burst_factor: _Factor
    size_spread: _Factor
    patience: Seconds
    utilization: Utilization
    spares: Spares
    spot_discount: Discount
    committed_discount: Discount
    engineering_hours: Hours
    engineering_usd_per_hour: Dollars

    @field_validator("machines")
    @classmethod
    def _distinct_names(cls, machines: tuple[MachineEntry, ...]) -> tuple[MachineEntry, ...]:
        for index, machine in enumerate(machines):
            if machine.name in (API, *(other.name for other in machines[:index])):
                raise FaultInsideError(f"the name {machine.name} is taken; choose another", index, "name")
        return machines


def read_catalogue(path: str | None) -> Catalogue:
    try:
        document = Document.read(Path(path) if path else BUILT_IN)
        return Catalogue.model_validate(document.data)
    except UsageError as error:
        raise UsageError(str(error).replace("--config", "--catalogue")) from None
    except ValidationError as failure:
        first = failure.errors()[0]
        raise UsageError(document.fault(location_of(first), explain(first, Catalogue))[1]) from None


def middle(figures: tuple[float, ...]) -> float:
    return rounded(sum(figures) / len(figures), 9)
