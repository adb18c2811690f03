"""Lists the product's public names, one a line, and picks those that the manual shows."""

import enum
import inspect
import json
import re
import typing

import msgspec.inspect
import pydantic
import typer

from inferslo import instrument
from inferslo.advice.advice import Action
from inferslo.advice.evidence import Cause
from inferslo.catalogue import topics
from inferslo.cli.main import app
from inferslo.config.schema import Config
from inferslo.exporters import recorded
from inferslo.exporters.notifiers.registry import receivers
from inferslo.offline.inspection.results import Inspection
from inferslo.planning.loadtest.model import LoadTest
from inferslo.planning.placement.result import Plan
from inferslo.records import Outcome
from inferslo.reports.model import Report
from inferslo.runbooks import kinds
from tests.support.needs import ROOT
from tests.support.traffic import line

_RESULTS = {"report": Report, "plan": Plan, "loadtest": LoadTest, "inspect.logs[]": Inspection}


def names(agent):
    """`agent` is the scene's, whose answers show the keys that no type declares."""
    return {
        *_metrics(),
        *_words(),
        *_flags(),
        *_settings(Config, "config "),
        *(key for name, kind in _RESULTS.items() for key in _declared(msgspec.inspect.type_info(kind), name)),
        *_answers(agent),
        *_python(),
    }


def manual():
    pages = (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/inferslo/runbooks/*.md"))
    return "\n".join(page.read_text("utf-8") for page in pages if page.name != "architecture.md")


def documented(names, text):
    """Return the names that these pages show.

    The references list every command, setting, metric and route. A JSON key or a Python name counts only if
    each of its parts is written as code somewhere.
    """
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))

    def parts(kind, path, *_):
        if kind == "python":  # Arguments may be shown by position alone.
            return path.partition("(")[0].split(".")
        return re.findall(r"\.(\w+)", path) if kind == "json" else ()

    return {name for name in names if shown.issuperset(parts(*name.split()))}


def _metrics():
    for spec in (spec for specs in topics().values() for spec in specs):
        yield f"metric {spec.name} {spec.type}"
        yield from (f"metric {spec.name}{{{label}}}" for label in spec.labels)
    for name in vars(recorded).values():
        if isinstance(name, str) and name.startswith("inferslo:fleet_"):
            yield f"metric {name}"


def _words():
    yield from (f"action {word}" for word in typing.get_args(Action))
    yield from (f"cause {word}" for word in typing.get_args(Cause))
    yield from (f"outcome {outcome.word}" for outcome in Outcome)
    yield from (f"alert {kind}" for kind in kinds())


def _flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        for parameter in command.params:
            flags = [flag for flag in (*parameter.opts, *parameter.secondary_opts) if flag.startswith("-")]
            kind = parameter.type_descriptor.annotation
            choices = [each.value for each in kind] if isinstance(kind, enum.EnumType) else ()
            yield from (f"command {name} {flag}" for flag in flags)
            yield from (f"command {name} {flag} {choice}" for flag in flags for choice in choices)


def _settings(kind, path):
    if inspect.isclass(kind) and issubclass(kind, pydantic.BaseModel):
        kind.model_rebuild()
        for name, field in kind.model_fields.items():
            yield (key := f"{path}{field.alias or name}")
            yield from _settings(field.annotation, f"{key}.")
    elif typing.get_origin(kind) is typing.Literal:
        yield from (f"{path.rstrip('.')}: {word}" for word in typing.get_args(kind))
    else:
        for inner in typing.get_args(kind):
            yield from _settings(inner, path)


def _declared(kind, path):
    for field in getattr(kind, "fields", ()):
        yield f"json {path}.{field.encode_name}"
        yield from _declared(field.type, f"{path}.{field.encode_name}")
    for member in getattr(kind, "types", ()):
        yield from _declared(member, path)
    if item := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
        yield from _declared(item, f"{path}[]")


def _answers(agent):
    for path, methods in agent.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} {one['in']} {one['name']}" for one in operation.get("parameters", ()))
    (webhook,) = receivers(agent.engine.announcer)
    notice = next(iter(agent.engine.ledger.outbox.read().values()))[-1]
    answers = {
        "/v1/alerts": agent.get("/v1/alerts").json(),
        "/v1/advice": agent.get("/v1/advice?lifted=true").json(),
        "/v1/requests": agent.http.post("/v1/requests", content=line() + "{broken\n").json(),
        "webhook": json.loads(next(iter(webhook.requests([notice]))).content),
    }
    for name, answer in answers.items():
        yield from keys(answer, name)


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    # These hold the user's labels, or whatever the case at hand calls for.
    elif isinstance(value, dict) and not path.endswith(("group", "scope", "labels", "details", "evidence")):
        for key, inner in value.items():
            yield f"json {path}.{key}"
            yield from keys(inner, f"{path}.{key}")


def _python():
    for name in instrument.__all__:
        yield from _signature(thing := getattr(instrument, name), name)
        if thing is instrument.Transport:
            continue  # Only httpx calls its methods.
        for member in vars(thing) if inspect.isclass(thing) else ():
            if not member.startswith("_"):
                yield from _signature(getattr(thing, member), f"{name}.{member}")


def _signature(thing, name):
    yield f"python {name}"
    if not callable(thing) or thing in (instrument.Measurement, instrument.Advice):
        return  # Applications are handed these, and never build one.
    parameters = [one for one in inspect.signature(thing).parameters.values() if one.name != "self"]
    for place, parameter in enumerate(parameters):
        yield f"python {name}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"python {name}({parameter.name}) at {place}"
    # A new argument without a default would break every caller.
    open_ended = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    needed = [one.name for one in parameters if one.default is one.empty and one.kind not in open_ended]
    yield f"python {name} needs ({', '.join(needed)})"
