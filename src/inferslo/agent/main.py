"""Runs the agent as a process: takes the state and the port, serves, and obeys signals."""

import asyncio
import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from inferslo.agent import handover
from inferslo.agent.clock import Clock
from inferslo.agent.handover import Handover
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
_DRAIN_SECONDS = 5
_RELOAD_DRAIN_SECONDS = 1
_LAME_DUCK_SECONDS = 1


class _Uvicorn(uvicorn.Server):
    async def main_loop(self) -> None:
        """Look for a stop less often than ten times a second, which is a third of an idle agent's work."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)

    def retire(self) -> None:
        """Stop for a reload. Each open connection is first told to close after its next reply."""
        self.config.timeout_lame_duck = _LAME_DUCK_SECONDS
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # New connections wait in the kernel for the next run. Accepted now, they might be closed unanswered.
        for listener in sockets or ():
            asyncio.get_running_loop().remove_reader(listener)
        await super().shutdown(sockets)


class Server:
    def __init__(self, runtime: Runtime, listener: socket.socket, received: Handover | None = None) -> None:
        self._runtime = runtime
        self._listener = listener
        self._received = received
        self._kept_listener: int | None = None
        self.stopping = False
        self.started = False
        """Whether every part has started."""
        self._served = threading.Event()
        settings = uvicorn.Config(
            runtime,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            loop="asyncio",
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

    def run(self, reloader: Reloader | None = None, early: Iterable[int] = ()) -> Handover | None:
        """Serve until SIGINT, SIGTERM, `stop` or a reload, for which it returns the handover.

        `early` are the signals that came during start-up.
        """
        runtime, inputs = self._runtime, None
        reloader = reloader or Reloader(None, lambda _: runtime.engine.config)

        def obey(number: int, *_: object) -> None:
            # uvicorn raises the signal again once it has shut down, which must not cut the rest short.
            if number == signal.SIGHUP:
                reloader.ask()
            else:
                self.stop()

        for each in handover.SIGNALS:
            signal.signal(each, obey)
        for number in early:
            obey(number)
        # What start-up made lives for ever, so collections need not walk it.
        gc.freeze()
        with runtime.running():
            self.started = True
            if self._received:
                self._received.close()
            tending = threading.Thread(target=self._tend, args=[reloader], name="tending", daemon=True)
            tending.start()
            try:
                self._uvicorn.run([self._listener])
            finally:
                self._served.set()
                tending.join()
            if self.stopping or self._kept_listener is None:
                runtime.drain(_DRAIN_SECONDS)
            else:
                runtime.drain(_RELOAD_DRAIN_SECONDS)
                inputs = runtime.agent.loop.open_inputs()
        if self.stopping or self._kept_listener is None or inputs is None:
            return None
        return reloader.hand_over(runtime, self._kept_listener, inputs)

    def stop(self) -> None:
        self.stopping = self._uvicorn.should_exit = True

    def _tend(self, reloader: Reloader) -> None:
        runtime = self._runtime
        while not self._served.wait(_TEND_SECONDS) and not self._uvicorn.should_exit:
            with runtime.engine.log_errors("state"):
                runtime.tend()
            with runtime.engine.log_errors("reload"):
                if reloader.step(runtime, time.monotonic()) and not self._uvicorn.should_exit:
                    self._kept_listener = os.dup(self._listener.fileno())
                    self._uvicorn.retire()


@contextmanager
def opened(
    config: Config, clock: Callable[[], float] | None = None, received: Handover | None = None
) -> Iterator[Server]:
    """Take the state folder and the port. With port 0, the engine's configuration has the one chosen."""
    clock = clock or Clock()
    with (
        closing(State(config.state_folder, clock)) as state,
        socket.socket(fileno=os.dup(received.listener)) if received else _listen(config.listen) as listener,
    ):
        host = config.listen.rpartition(":")[0]
        config = config.model_copy(update={"listen": f"{host}:{listener.getsockname()[1]}"})
        yield Server(Runtime(config, state, clock, received), listener, received)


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
