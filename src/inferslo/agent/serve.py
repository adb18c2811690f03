"""Runs the agent as a process: takes the state and the port, serves, and obeys signals."""

import asyncio
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from inferslo.agent import process
from inferslo.agent.clock import Clock
from inferslo.agent.http.access import tls_options
from inferslo.agent.http.connections import KEEP_ALIVE_SECONDS, Connection
from inferslo.agent.reloading import Reloader
from inferslo.agent.runtime import Runtime
from inferslo.agent.wiring import Agent
from inferslo.config.base import split_address
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.ledger.state import State

_TEND_SECONDS = 1.0
_REQUEST_SECONDS = 5


class _Uvicorn(uvicorn.Server):
    async def main_loop(self) -> None:
        """Look for a stop less often than ten times a second, which is a third of an idle agent's work."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


class Server:
    def __init__(self, runtime: Runtime, listener: socket.socket) -> None:
        self._runtime = runtime
        self._listener = listener
        self._served = threading.Event()
        settings = uvicorn.Config(
            runtime,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            http=Connection,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_REQUEST_SECONDS,
            **tls_options(runtime.engine.config),
        )
        self._uvicorn = _Uvicorn(settings)

    @property
    def agent(self) -> Agent:
        return self._runtime.agent

    def run(self, reloader: Reloader | None = None, early: Iterable[int] = ()) -> None:
        """Serve until SIGINT, SIGTERM or `stop`. `early` are the signals that came during start-up."""
        reloader = reloader or Reloader(None, lambda: self._runtime.engine.config)

        def obey(number: int, *_: object) -> None:
            # uvicorn raises the signal again once it has shut down, which must not cut the rest short.
            if number == signal.SIGHUP:
                reloader.ask()
            else:
                self.stop()

        for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(each, obey)
        for number in early:
            obey(number)
        process.tune()
        with self._runtime.running():
            tending = threading.Thread(target=self._tend, args=[reloader], name="tending", daemon=True)
            tending.start()
            try:
                self._uvicorn.run([self._listener])
            finally:
                self._served.set()
                tending.join()

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def _tend(self, reloader: Reloader) -> None:
        runtime = self._runtime
        while not self._served.wait(_TEND_SECONDS) and not self._uvicorn.should_exit:
            with runtime.engine.log_errors("state"):
                runtime.tend()
            with runtime.engine.log_errors("reload"):
                reloader.step(runtime, time.monotonic())


@contextmanager
def opened(config: Config, clock: Callable[[], float] | None = None) -> Iterator[Server]:
    """Take the state folder and the port. With port 0, the engine's configuration has the one chosen."""
    clock = clock or Clock()
    with closing(State(config.state_folder, clock)) as state, _listen(config.listen) as listener:
        host = config.listen.rpartition(":")[0]
        config = config.model_copy(update={"listen": f"{host}:{listener.getsockname()[1]}"})
        yield Server(Runtime(config, state, clock), listener)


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
