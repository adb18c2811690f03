"""`inferslo plan`."""

import time
from collections.abc import Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inferslo.cli import options
from inferslo.cli.options import flag
from inferslo.cli.output import show, show_bytes, tell
from inferslo.errors import UsageError

if TYPE_CHECKING:
    from inferslo.config.plan import PlanSection
    from inferslo.config.schema import Config
    from inferslo.planning.inputs.observed import Observed
    from inferslo.planning.placement.result import Plan

_NOTHING = (
    "there is no traffic to plan for; name a log, give --state an agent's state folder, or state it, as in "
    "--rate 0.2 --hours-per-day 8 --input-tokens 1500 --output-tokens 300"
)
_BY_MACHINE = {"usd_per_hour": "a100=3.20", "capacity": "l4=2.5", "loadtest": "l4=result.json"}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    MARKDOWN = "markdown"


Text = str | None
Texts = list[str] | None


def plan(
    context: typer.Context,
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    where: options.Where = None,
    timezone: options.TimeZone = None,
    state: Annotated[Path | None, flag("DIR", "Take the traffic from an agent's state instead.")] = None,
    gpu_csv: options.GpuCsv = None,
    rate: Annotated[Text, flag("N", "Requests a second, while there is traffic.")] = None,
    burst: Annotated[Text, flag("N", "Requests a second in a busy minute.")] = None,
    hours_per_day: Annotated[Text, flag("N", "With traffic, or to finish batch work in.")] = None,
    tokens_per_day: Annotated[Text, flag("N", "In and out, such as 5M, instead of a rate.")] = None,
    input_tokens: Annotated[Text, flag("N", "In the mean request.")] = None,
    output_tokens: Annotated[Text, flag("N", "In the mean reply.")] = None,
    input_share: Annotated[Text, flag("90%", "Of the tokens, if their sizes are unknown.")] = None,
    cached_share: Annotated[Text, flag("50%", "Of the input, that the API has cached.")] = None,
    workload: Annotated[Text, flag("interactive|batch", "Whether someone waits for each reply.")] = None,
    batch_route: Annotated[Texts, flag("ROUTE", "A route that is batch work. May be repeated.")] = None,
    p95: Annotated[Text, flag("TIME", "The latency target, such as 3s.")] = None,
    third_parties: Annotated[Text, flag("allowed|banned", "Whether data may leave your premises.")] = None,
    private_route: Annotated[Texts, flag("ROUTE", "A route whose data may not. May be repeated.")] = None,
    api_model: Annotated[Text, flag("NAME", "To compare against.  [default: the traffic's own]")] = None,
    api_provider: Annotated[Text, flag("NAME", "Who sells it, if not its maker.")] = None,
    api_input_per_million: Annotated[Text, flag("USD", "Your own price for input tokens.")] = None,
    api_output_per_million: Annotated[Text, flag("USD", "And for output tokens.")] = None,
    api_per_request: Annotated[Text, flag("USD", "Or for each request.")] = None,
    api_discount: Annotated[Text, flag("50%", "Off the API's price, as for a batch API.")] = None,
    model_size: Annotated[Text, flag("8B", "Of the model that you would host.")] = None,
    gpu: Annotated[Text, flag("MACHINE", "Consider only this GPU, such as l4.")] = None,
    cpu: Annotated[Text, flag("MACHINE", "Consider only this CPU, such as cpu-16.")] = None,
    usd_per_hour: Annotated[Texts, flag("MACHINE=USD", "As in a100=3.20. May be repeated.")] = None,
    capacity: Annotated[Texts, flag("MACHINE=N", "Requests a second that one can serve.")] = None,
    loadtest: Annotated[Texts, flag("MACHINE=FILE", "A load test's JSON, of a machine or api.")] = None,
    served_by: Annotated[Text, flag("MACHINE", "What served the traffic seen, or api.")] = None,
    served_replicas: Annotated[Text, flag("N", "And how many of them.")] = None,
    purchase: Annotated[Text, flag("on-demand|spot|committed", "How machines are bought.")] = None,
    discount: Annotated[Text, flag("30%", "Off their hourly price.")] = None,
    always_on: Annotated[bool | None, typer.Option(help="By default, idle hours are paid for too.")] = None,
    utilization: Annotated[Text, flag("70%", "Of the replicas during a burst.")] = None,
    spares: Annotated[Text, flag("N", "Replicas on top of those.")] = None,
    engineering_hours: Annotated[Text, flag("N", "A month, that self-hosting would take.")] = None,
    engineering_usd_per_hour: Annotated[Text, flag("USD", "What each of them costs.")] = None,
    catalogue: Annotated[Text, flag("FILE", "Your edited copy of the assumptions.")] = None,
    print_catalogue: Annotated[bool, typer.Option("--print-catalogue", help="Print them, and stop.")] = False,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")
    ] = Format.TEXT,
) -> None:
    """Compare a hosted API, GPUs, CPUs and a hybrid for this traffic.

    Figures that you state, here or under `plan:` in the configuration, replace those seen or assumed.
    """
    from inferslo.cli.sources import logs_or_pipe
    from inferslo.config.load import load, with_flags
    from inferslo.planning.inputs.assemble import plan_for
    from inferslo.planning.inputs.catalogue import BUILT_IN
    from inferslo.planning.inputs.recordings import recorded_gpus

    if print_catalogue:
        show_bytes(BUILT_IN.read_bytes())
        return
    if logs and state:
        raise UsageError("logs and --state are different traffic to plan for; give one of them")
    config, flags = load(config_file), _stated(context.params)
    stated = config.plan.under(flags)
    has_figures = stated.states_traffic
    # A script's standard input is often a pipe, which must not win over what was asked for.
    named = logs if state or config.state or has_figures else logs_or_pipe(logs, config)
    config = with_flags(
        config, logs=named or (), fields=fields or (), where=where or (), timezone=timezone, state=state
    )
    if where and (state or not config.sources):
        raise UsageError("--where chooses among the lines of a log; name the log, or remove it")
    seen = _observe(config, asked=bool(named or state), from_state=state is not None, optional=has_figures)
    gpus = seen.gpus if seen else []
    if gpu_csv:
        gpus = recorded_gpus(gpu_csv, config.timezone, partial(tell, "notice"))
    _print(plan_for(stated, config, seen, gpus, time.time()), config.service, output)


def _stated(given: Mapping[str, Any]) -> "PlanSection":
    from pydantic import ValidationError

    from inferslo.config.messages import explain, location_of
    from inferslo.config.plan import PlanSection

    values = {name: given[name] for name in PlanSection.model_fields if given.get(name) not in (None, (), [])}
    for name, example in _BY_MACHINE.items():
        pairs = [pair.partition("=") for pair in values.get(name, ())]
        if not all(map(all, pairs)):
            raise UsageError(f"--{name.replace('_', '-')}: name the machine too, as in {example}")
        values[name] = {machine: value for machine, _, value in pairs}
    routes: dict[str, dict[str, str]] = {}
    for name, setting in (
        ("batch_route", {"workload": "batch"}),
        ("private_route", {"third_parties": "banned"}),
    ):
        for route in given[name] or ():
            routes.setdefault(route, {"name": route}).update(setting)
    try:
        return PlanSection.model_validate(values | {"routes": list(routes.values())})
    except ValidationError as failure:
        error = failure.errors()[0]
        key = str(location_of(error)[0]).replace("_", "-")
        named = "--batch-route or --private-route" if key == "routes" else f"--{key}"
        raise UsageError(f"{named}: {explain(error, PlanSection)}") from None


def _observe(config: "Config", *, asked: bool, from_state: bool, optional: bool) -> "Observed | None":
    """With stated figures, a configuration's logs and state need not exist yet."""
    from inferslo.agent import default_state
    from inferslo.cli.logs import read_logs
    from inferslo.ledger import database
    from inferslo.ledger.store import Ledger
    from inferslo.planning.inputs.observed import observe

    try:
        if config.sources and not from_state:
            # Nothing is judged here, so notices about objectives would only distract.
            with read_logs(config.model_copy(update={"objective_entries": (), "spend": ()})) as offline:
                return observe(offline.ledger, offline.first_at, offline.last_at)
        folder = default_state.find(config) if config.state or not optional else None
        if folder and (from_state or (folder / database.FILE_NAME).exists()):
            if not config.state:
                tell("notice", f"no log was named, so this is the traffic in {folder}")
            with database.readable(folder) as db:
                return observe(Ledger(db))
    except UsageError as error:
        if asked or not optional:
            raise
        tell("notice", f"planning from the stated figures alone: {str(error).splitlines()[-1]}")
    if not optional:
        raise UsageError(_NOTHING)
    return None


def _print(result: "Plan", service: str, output: Format) -> None:
    from inferslo.planning.output import outline, terminal
    from inferslo.reports.model import to_json

    if output is Format.JSON:
        show_bytes(to_json(result))
    elif output is Format.TEXT:
        show(terminal.render(result))
    else:
        from inferslo.reports.html import render_page
        from inferslo.reports.markdown import markdown_page

        page = (f"{service}: API, GPU or CPU?", outline.subtitle(result), outline.sections(result))
        show_bytes(
            (render_page(*page, kind="Plan") if output is Format.HTML else markdown_page(*page)).encode()
        )
