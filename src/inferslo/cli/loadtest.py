"""`inferslo loadtest`."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from inferslo.cli import options
from inferslo.cli.options import flag
from inferslo.cli.output import show, show_bytes, tell
from inferslo.errors import UsageError

_STEP_SECONDS = 30.0
_INTERRUPTED = 130


def loadtest(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="The endpoint, or the base URL that an SDK takes.")
    ],
    model: Annotated[str | None, flag("NAME", "The model to ask for.")] = None,
    rate: Annotated[str | None, flag("1,2,4", "Random arrivals a second, a step each.  [default: 1]")] = None,
    concurrency: Annotated[str | None, flag("1,2,4", "Keep so many requests in flight instead.")] = None,
    trace: Annotated[str | None, flag("LOG", "Replay this log's arrivals and sizes instead.")] = None,
    speed: Annotated[str | None, flag("1,2,4", "How fast to replay it, a step each.  [default: 1]")] = None,
    fields: options.Fields = None,
    where: options.Where = None,
    timezone: options.TimeZone = None,
    duration: Annotated[str | None, flag("TIME", "Of each step.  [default: 30s, or the whole trace]")] = None,
    input_tokens: Annotated[int, flag("N", "In each prompt.", min=1, max=2_000_000)] = 128,
    output_tokens: Annotated[int, flag("N", "In each reply.", min=1, max=2_000_000)] = 64,
    seed: Annotated[int, flag("N", "Decides the random arrivals.")] = 0,
    config_file: options.ConfigFile = None,
    labels: Annotated[
        list[str] | None, flag("NAME=VALUE", "Label the requests. May be repeated.", "--label")
    ] = None,
    kind: Annotated[str | None, flag("openai|anthropic|http", "By default told from the URL.")] = None,
    key_env: Annotated[str | None, flag("NAME", "The environment variable that holds the key.")] = None,
    key_file: Annotated[Path | None, flag("FILE", "The file that holds the key.")] = None,
    key_header: Annotated[str | None, flag("NAME", "The key's header, if not the usual one.")] = None,
    headers: Annotated[list[str] | None, flag("'NAME: VALUE'", "May be repeated.", "--header")] = None,
    body: Annotated[str | None, flag("TEXT", "JSON to lay over a model's request, or a plain body.")] = None,
    stream: Annotated[bool | None, typer.Option(help="By default a model's replies are streamed.")] = None,
    timeout: Annotated[str, flag("TIME", "For each request.")] = "60s",
    max_in_flight: Annotated[int, flag("N", "Further arrivals wait.", min=1)] = 512,
    max_requests: Annotated[int, flag("N", "For the whole test.", min=1)] = 100_000,
    max_total_tokens: Annotated[int, flag("N", "For the whole test, in and out.", min=1)] = 20_000_000,
    log: Annotated[Path | None, flag("FILE", "For the request lines.  [default: loadtest-TIME.log]")] = None,
    output: options.OutputFormat = options.Format.TEXT,
) -> None:
    """Measure an endpoint under load, and find the highest rate that meets the objectives."""
    from inferslo.cli.sources import check_sources
    from inferslo.config.load import load, with_flags
    from inferslo.planning.loadtest import arguments, steps, terminal
    from inferslo.planning.loadtest.results import results
    from inferslo.planning.loadtest.runner import Runner
    from inferslo.planning.loadtest.sender import Sender
    from inferslo.planning.loadtest.trace import read_trace, trace_steps
    from inferslo.reports.model import to_json

    if sum(load is not None for load in (rate, concurrency, trace)) > 1:
        raise UsageError("--rate, --concurrency and --trace are different kinds of load; give one of them")
    if (speed or fields or where or timezone) and trace is None:
        raise UsageError("--speed, --field, --where and --timezone are for a trace; add --trace LOG")
    config, notify = load(config_file), partial(tell, "notice")
    asking = {"kind": kind, "model": model, "body": body, "stream": stream, "timeout": timeout}
    target = arguments.target_of(key_env, key_file, headers or (), url=url, key_header=key_header, **asking)
    named = arguments.labels_of(target, labels or ())
    objectives = arguments.judging(config.objectives, named, target.streams, notify)

    bounds = steps.Bounds(max_in_flight, max_requests, max_total_tokens)
    size = steps.Size(0, 0) if target.kind == "http" else steps.Size(input_tokens, output_tokens)
    seconds = None if duration is None else arguments.seconds_of(duration)
    if trace is not None:
        check_sources(
            config := with_flags(
                config, logs=[trace], fields=fields or (), where=where or (), timezone=timezone
            )
        )
        speeds = arguments.levels("--speed", speed or "1", float)
        planned = trace_steps(read_trace(config, size, notify), speeds, seconds, bounds)
    elif concurrency is not None:
        counts = arguments.levels("--concurrency", concurrency, int)
        planned = steps.concurrency_steps(counts, seconds or _STEP_SECONDS, bounds)
    else:
        rates = arguments.levels("--rate", "1" if rate is None else rate, float)
        planned = steps.rate_steps(rates, seconds or _STEP_SECONDS, size, seed, bounds)
    arguments.allow_connections(max_in_flight)

    log = log or Path(time.strftime("loadtest-%Y%m%dT%H%M%SZ.log", time.gmtime()))
    with arguments.new_log(log) as lines, terminal.progress(len(planned)) as advance:
        runner = Runner(sender := Sender(target, named, lines), size, bounds, advance)
        try:
            runner.run(planned)
        except UsageError:
            log.unlink()  # The first request failed, so it is empty.
            raise
    if sender.log_problem:
        notify(f"{log}: {sender.log_problem}")
    result = results(runner, target, objectives, seed, log)
    if output is options.Format.JSON:
        show_bytes(to_json(result))
    else:
        show(terminal.render(result))
    if result.interrupted:
        raise typer.Exit(_INTERRUPTED)
