"""The `inferslo` command."""

import gc
import os
import sqlite3
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from inferslo import __version__
from inferslo.cli import advice, backtest, check, dashboards, inspect, loadtest, plan, report, rules, run
from inferslo.cli.demo import command as demo
from inferslo.cli.output import tell
from inferslo.errors import UsageError

_UNREPEATABLE = ("--state", "--prometheus")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated --state or --prometheus.

        If the last one won, the rest would be ignored unnoticed.
        """
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for name in _UNREPEATABLE:
            if sum(name in option.opts for option in given) > 1:
                fleet = "; for several agents together, use `inferslo report --prometheus URL`"
                raise UsageError(f"{name} is given more than once; give one{fleet * (name == '--state')}")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Exact SLO budgets and burn-rate alerts for AI inference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, which may hold a log's lines.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    run.run,
    report.report,
    backtest.backtest,
    inspect.inspect,
    check.check,
    advice.advice,
    rules.rules,
    dashboards.dashboards,
    plan.plan,
    loadtest.loadtest,
    demo.demo,
):
    app.command(cls=_Command, short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"inferslo {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Nothing here multiplies matrices, and OpenBLAS would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Finding them reads every package.
    gc.set_threshold(20_000)  # At the default of 700, imports spend a tenth of their time in collections.
    try:
        app(prog_name="inferslo")
    except UsageError as error:
        for line in str(error).splitlines():
            tell("error", line)
        sys.exit(2)
    except sqlite3.DatabaseError as error:
        from inferslo.ledger.database import damage_advice, is_damage

        # A damaged page is met only when some query needs it, long after the file was opened.
        if not is_damage(error):
            raise
        tell("error", damage_advice(error))
        sys.exit(2)
