"""The `plan:` section: what `inferslo plan` cannot learn from traffic. Most keys are flags too."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, field_validator, model_validator

from inferslo.config.base import FaultInsideError, FilePath, Seconds, Section, Share
from inferslo.config.choices import refuse_repeats
from inferslo.config.cost import Dollars

_QUANTITY = re.compile(r"([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|[\d.]+(?:e[+-]?\d{1,2})?)\s*([kmb]?)")
_HOURS = "h|hours?"
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}


def quantity(example: str, least: float, most: float, unit: str = "") -> BeforeValidator:
    """Read a number such as `1500`, `1,500` or `1.5k`. The pattern `unit` may follow it."""

    def read(value: object) -> float:
        found = _QUANTITY.fullmatch(re.sub(rf" ?(?:{unit})$", "", str(value).strip().lower()))
        try:
            number = float(found[1].replace(",", "")) * _MULTIPLES[found[2]] if found else math.nan
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            bounds = (f"{bound:,f}".rstrip("0").rstrip(".") for bound in (least, most))
            raise ValueError(f"write a number from {' to '.join(bounds)}, such as {example}")
        return float(f"{number:.12g}")

    return BeforeValidator(read)


def _billions(value: object) -> float:
    found = re.fullmatch(r"(\d{1,4}(?:\.\d{1,6})?)\s*([mb]?)", str(value).strip().lower())
    if not found or not float(found[1]):
        raise ValueError("write the model's parameters, such as 8B or 110M")
    return float(found[1]) / (1000 if found[2] == "m" else 1)


def _or_zero(value: object, share: Callable[[object], float]) -> float:
    return 0.0 if re.fullmatch(r"0+(\.0*)?\s*%?", str(value).strip()) else share(value)


def _must(holds: Callable[[float], bool], advice: str) -> AfterValidator:
    def check(value: float) -> float:
        if not holds(value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


Rate = Annotated[float, quantity("0.2", 1e-6, 1e6, "rps|(req(uests)?)?/s")]
Tokens = Annotated[float, quantity("1500", 0, 1e7, "tokens")]
Hours = Annotated[float, quantity("20", 0, 1e5, _HOURS)]
Billions = Annotated[float, BeforeValidator(_billions)]
Part = Annotated[Share, WrapValidator(_or_zero)]
Discount = Annotated[Part, _must(lambda share: share < 1, "must be under 100%; write one such as 30%")]
Utilization = Annotated[
    Share, _must(lambda share: 0.1 <= share <= 0.95, "must be from 10% to 95%; 60% to 80% is usual")
]
Spares = Annotated[int, Field(ge=0, le=1000)]
MachineName = Annotated[str, AfterValidator(lambda name: name.strip().lower())]
Workload = Literal["interactive", "batch"]
ThirdParties = Literal["allowed", "banned"]


class RouteEntry(Section):
    """Says more about the routes that `name` matches, or with a rate, adds one."""

    name: str = Field(min_length=1, max_length=200)
    rate: Rate | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    api_model: str | None = Field(default=None, min_length=1)
    workload: Workload | None = None
    third_parties: ThirdParties | None = None


class PlanSection(Section):
    rate: Rate | None = None
    burst: Rate | None = None
    hours_per_day: Annotated[float, quantity("8", 0.01, 24, _HOURS)] | None = None
    tokens_per_day: Annotated[float, quantity("5M", 1, 1e14, "tokens")] | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    input_share: Part | None = None
    cached_share: Part | None = None
    workload: Workload | None = None
    p95: (
        Annotated[Seconds, _must(lambda seconds: seconds > 0, "must be above zero; write 3s, say")] | None
    ) = None
    third_parties: ThirdParties | None = None
    routes: tuple[RouteEntry, ...] = Field(default=(), max_length=20)

    api_model: str | None = Field(default=None, min_length=1)
    api_provider: str | None = Field(default=None, min_length=1)
    api_input_per_million: Dollars | None = None
    api_output_per_million: Dollars | None = None
    api_per_request: Dollars | None = None
    api_discount: Discount | None = None

    model_size: Billions | None = None
    gpu: MachineName | None = None
    cpu: MachineName | None = None
    usd_per_hour: dict[MachineName, Dollars] = Field(default_factory=dict)
    capacity: dict[MachineName, Rate] = Field(default_factory=dict)
    loadtest: dict[MachineName, FilePath] = Field(default_factory=dict)
    served_by: MachineName | None = None
    served_replicas: int | None = Field(default=None, ge=1, le=1_000_000)
    purchase: Literal["on-demand", "spot", "committed"] | None = None
    discount: Discount | None = None
    always_on: bool | None = None
    utilization: Utilization | None = None
    spares: Spares | None = None
    engineering_hours: Hours | None = None
    engineering_usd_per_hour: Dollars | None = None
    catalogue: FilePath | None = None

    @field_validator("routes")
    @classmethod
    def _distinct_names(cls, routes: tuple[RouteEntry, ...]) -> tuple[RouteEntry, ...]:
        refuse_repeats((route.name for route in routes), "{} is listed twice; join the two entries")
        return routes

    @model_validator(mode="after")
    def _one_volume(self) -> Self:
        if self.rate is not None and self.tokens_per_day is not None:
            message = "the rate and the tokens a day both give the volume; keep one of them"
            raise FaultInsideError(message, "tokens_per_day")
        return self

    @property
    def states_traffic(self) -> bool:
        figures = (self.rate, self.tokens_per_day, self.input_tokens, self.output_tokens)
        return any(figure is not None for figure in (*figures, *(route.rate for route in self.routes)))

    def under(self, flags: "PlanSection") -> "PlanSection":
        """Return this section with what the command line states laid over it."""
        changes = {name: getattr(flags, name) for name in flags.model_fields_set}
        if changes.keys() & {"rate", "tokens_per_day"}:
            changes = {"rate": None, "tokens_per_day": None} | changes
        if "api_model" in changes:
            prices = ("api_provider", "api_input_per_million", "api_output_per_million", "api_per_request")
            changes = dict.fromkeys(prices) | changes
        for name in ("usd_per_hour", "capacity", "loadtest"):
            changes[name] = getattr(self, name) | getattr(flags, name)
        return self.model_copy(update=changes | {"routes": (*self.routes, *flags.routes)})
