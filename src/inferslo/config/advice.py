"""`advice:`, the degraded modes that may be recommended."""

from itertools import product
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from inferslo.advice.advice import Action
from inferslo.advice.evidence import Cause
from inferslo.advice.policy import ACTIONS, LOWEST_CAP, PARAMETERS, Policy, Rule
from inferslo.config.base import FaultInsideError, Section, as_list, one_of
from inferslo.config.choices import plain_switch
from inferslo.instrument.label_values import normalise
from inferslo.records import LABELS

MAX_SCOPES = 32


def _exact(value: str) -> str:
    if "*" in value:
        raise ValueError("applications compare these values exactly; list each one instead of using *")
    return normalise(value)


def _not_an_address(name: str) -> str:
    if "://" in name:
        raise ValueError("a fallback is a name, such as cpu; give its URL and key to the application")
    return name


Name = Annotated[str, Field(min_length=1, max_length=200)]
Values = Annotated[
    tuple[Annotated[Name, AfterValidator(_exact)], ...], BeforeValidator(as_list), Field(min_length=1)
]
Count = Annotated[int, Field(ge=1)]


class ActionEntry(Section):
    action: Annotated[Action, BeforeValidator(one_of("an action", ACTIONS))]
    match: dict[Annotated[str, BeforeValidator(one_of("a label of a request", LABELS))], Values] = Field(
        default_factory=dict
    )
    """Exact label values. Advice is narrowed further to the requests in trouble."""
    causes: Annotated[
        tuple[Annotated[Cause, BeforeValidator(one_of("a cause", get_args(Cause)))], ...],
        BeforeValidator(as_list),
    ] = ()
    """Use it for these causes only, and before actions that name none."""
    max_output_tokens: Count | None = None
    lowest_cap: Count | None = None
    """The lowest token cap that the agent may choose."""
    model: Name | None = None
    """The smaller model, or the one to ask of the fallback."""
    priorities: Values | None = None
    """The priorities that can wait."""
    min_input_tokens: Count | None = None
    max_concurrency: Count | None = None
    fallback: Annotated[Name, AfterValidator(_not_an_address)] | None = None
    """A name, such as `cpu`, which the application maps to an endpoint."""

    @model_validator(mode="before")
    @classmethod
    def _plain_action(cls, value: object) -> object:
        return {"action": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        taken = PARAMETERS[self.action] + (("lowest_cap",) if self.action == "cap_output_tokens" else ())
        for name in sorted(self.model_fields_set - {"action", "match", "causes", *taken}):
            fix = f"it takes {' and '.join(taken)}" if taken else "remove it"
            raise FaultInsideError(f"{self.action} has no {name}; {fix}", name)
        if self.max_output_tokens and self.lowest_cap:
            raise FaultInsideError("max_output_tokens fixes the cap; remove one of the two", "lowest_cap")
        return self

    @field_validator("match")
    @classmethod
    def _few_scopes(cls, match: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        scopes = 1
        for values in match.values():
            scopes *= len(values)
        if scopes > MAX_SCOPES:
            raise ValueError(f"makes {scopes} combinations, and at most {MAX_SCOPES} fit; match fewer values")
        return match

    def rules(self) -> list[Rule]:
        names = sorted(self.match)
        given = {name: value for name in PARAMETERS[self.action] if (value := getattr(self, name))}
        if self.priorities:
            given["priorities"] = list(self.priorities)
        return [
            Rule(
                action=self.action,
                scope=tuple(zip(names, values, strict=True)),
                causes=self.causes,
                parameters=given,
                lowest_cap=self.lowest_cap or LOWEST_CAP,
                configured=True,
            )
            for values in product(*(dict.fromkeys(self.match[name]) for name in names))
        ]


class AdviceSection(Section):
    enabled: bool = True
    actions: Annotated[tuple[ActionEntry, ...], BeforeValidator(as_list)] | None = None
    """If given, only these may be recommended."""

    @model_validator(mode="before")
    @classmethod
    def _plain_switch(cls, value: object) -> object:
        return plain_switch(value)

    def policy(self) -> Policy:
        if self.actions is None:
            return Policy(self.enabled)
        return Policy(self.enabled, tuple(rule for entry in self.actions for rule in entry.rules()))
