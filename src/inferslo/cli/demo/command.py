"""`inferslo demo`."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from inferslo.cli import options
from inferslo.cli.output import start_logging


def demo(
    config_file: options.ConfigFile = None,
    listen: options.Listen = None,
    alertmanager: options.Alertmanagers = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the traffic.")] = 1,
    speed: Annotated[
        float, typer.Option(min=1, max=60, help="How fast the clock runs until it meets the real time.")
    ] = 20,
    once: Annotated[
        bool, typer.Option("--once", help="Exit after the recovery instead of serving on.")
    ] = False,
) -> None:
    """Run the real agent on simulated traffic: a surge, its cause, advice, and the recovery."""
    from inferslo.agent.main import opened
    from inferslo.cli.demo.narrator import TerminalNarrator
    from inferslo.cli.demo.player import Player, opening_clock
    from inferslo.cli.demo.story import Story, simulated
    from inferslo.config.load import load, with_flags

    start_logging()
    logging.getLogger("inferslo").setLevel(logging.WARNING)
    for narrated in ("inferslo.agent.alerts.monitor", "inferslo.agent.parts.advising"):
        logging.getLogger(narrated).setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="inferslo-demo-") as folder:
        log = Path(folder, "requests.log")
        config = with_flags(
            load(config_file), listen=listen, state=Path(folder, "state"), alertmanager=alertmanager or ()
        )
        clock, narrator = opening_clock(speed), TerminalNarrator()
        with opened(simulated(config, log), clock) as server:
            engine = server.agent.engine
            narrator.opening(engine.config.agent_url, speed)
            on_end = server.stop if once else lambda: narrator.serving_on(engine.config.agent_url)
            story = Story(server.agent, log, clock, seed, narrator)
            Player(server.agent, story, speed, on_end).replace_loop()
            server.run()
