"""Runs the agent as a process: takes the state and the port, serves, and stops cleanly on a signal."""

import logging
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from inferslo.agent import process
from inferslo.agent.access import tls_options
from inferslo.agent.app import build_app
from inferslo.agent.engine import Engine
from inferslo.agent.wiring import Agent, assemble
from inferslo.config.base import split_address
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger import database
from inferslo.ledger.store import Ledger

log = logging.getLogger(__name__)


class Server:
    def __init__(self, agent: Agent, listener: socket.socket) -> None:
        self.agent = agent
        self._listener = listener
        settings = uvicorn.Config(
            build_app(agent.engine),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
            **tls_options(agent.engine.config),
        )
        self._uvicorn = uvicorn.Server(settings)

    def run(self) -> None:
        """Serve until SIGINT, SIGTERM or `stop`."""
        engine = self.agent.engine
        for number in (signal.SIGINT, signal.SIGTERM):
            # uvicorn raises the signal again once it has shut down, which must not cut the rest short.
            signal.signal(number, lambda *_: self.stop())
        signal.signal(
            signal.SIGHUP, lambda *_: log.warning("SIGHUP ignored; restart to reload the configuration")
        )
        process.tune()
        with ExitStack() as stack:
            for feature in engine.features:
                feature.start()
                stack.callback(feature.stop)
            self._uvicorn.run([self._listener])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


@contextmanager
def opened(config: Config, clock: Callable[[], float] = time.time) -> Iterator[Server]:
    """Take the state folder and the port. With port 0, the engine's configuration has the one chosen."""
    with database.writable(config.state_folder) as db, _listen(config.listen) as listener:
        host = config.listen.rpartition(":")[0]
        config = config.model_copy(update={"listen": f"{host}:{listener.getsockname()[1]}"})
        yield Server(assemble(Engine(config, Ledger(db), clock)), listener)


def _listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UsageError(
            f"cannot listen on {address} ({cause}); choose another address with --listen"
        ) from None
    # Accepted sockets inherit this. Without it, each reply on a kept-alive connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
