"""`inferslo backtest`."""

from itertools import chain

from inferslo.cli import options
from inferslo.cli.output import show, show_bytes, tell
from inferslo.errors import UsageError

_BLOCK_BYTES = 2**16
"""Small, because a rejected line is placed in time by the requests in its block."""


def backtest(
    logs: options.Logs = None,
    config_file: options.ConfigFile = None,
    fields: options.Fields = None,
    where: options.Where = None,
    timezone: options.TimeZone = None,
    gpu_csv: options.GpuCsv = None,
    output: options.OutputFormat = options.Format.TEXT,
) -> None:
    """Show the alerts and advice that these objectives and spend budgets would have raised on past logs."""
    from inferslo.cli.logs import read_gpu_csv, read_logs
    from inferslo.cli.sources import logs_or_pipe
    from inferslo.config.load import load, with_flags
    from inferslo.reports.backtest import render_backtest
    from inferslo.reports.model import to_json

    config = load(config_file)
    config = with_flags(
        config, logs=logs_or_pipe(logs, config), fields=fields or (), where=where or (), timezone=timezone
    )
    if not (config.sources or gpu_csv):
        raise UsageError("there is nothing to replay; name a log, as in: inferslo backtest requests.log")
    gpus = read_gpu_csv(gpu_csv, config)
    replays = [gpus.backtest()] if gpus else []
    with read_logs(config, block_bytes=_BLOCK_BYTES, sampling=True) as offline:
        if config.sources:
            replays.append(offline.backtest())
        found, starts, ends = zip(*replays, strict=True)
        alerts = sorted(chain(*found), key=lambda alert: alert.started_at)
        alerts, advice = offline.advise(alerts, gpus.samples() if gpus else (), max(ends))
    if max(starts) > min(ends):
        tell("notice", "the GPU readings and the requests have no time in common; check --timezone")
    if output is options.Format.JSON:
        show_bytes(
            to_json({"alerts": [a.as_json() for a in alerts], "advice": [a.as_json() for a in advice]})
        )
    else:
        show(render_backtest(alerts, advice, offline.requests, min(starts), max(ends)))
