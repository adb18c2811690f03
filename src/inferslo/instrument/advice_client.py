"""Keeps a copy of the agent's advice, refreshed from a background thread."""

import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Unpack

from inferslo.instrument.advice import PARAMETERS, Action, Advice, read_advice
from inferslo.instrument.destinations import LOCAL_AGENT, Agent, destination, spell
from inferslo.instrument.in_flight import InFlight
from inferslo.instrument.labels import Labels, checked, from_environment, in_force
from inferslo.instrument.safety import warn
from inferslo.instrument.scopes import as_agent_sees, within

_PATH = "/v1/advice"
_MAX_BYTES = 4 * 2**20


class AdviceClient:
    """Answers from memory. Without a recent answer from the agent, there is no advice."""

    def __init__(
        self,
        agent: str | None = None,
        *,
        refresh_seconds: float = 2.0,
        stale_seconds: float = 10.0,
        processes: int = 1,
    ) -> None:
        """`processes` is how many share this agent. Each takes its part of a concurrency limit."""
        if not 0 < refresh_seconds < stale_seconds:
            raise ValueError("refresh_seconds must be above 0 and below stale_seconds")
        if processes < 1:
            raise ValueError("processes must be 1 or more")
        self._agent = _agent_at(agent)
        self._refresh_seconds, self._stale_seconds, self._processes = (
            refresh_seconds,
            stale_seconds,
            processes,
        )
        self._labels = from_environment()
        self._known: tuple[float, tuple[Advice, ...]] = (0.0, ())
        """When it goes stale, and the advice. One attribute, so that readers need no lock."""
        self._closed = False
        self._start_afresh()
        _clients.add(self)
        self._keep_fresh()

    def get(self, action: Action, **labels: Unpack[Labels]) -> Advice | None:
        """Return the advice to take this action for a request with these labels, if there is any."""
        if action not in PARAMETERS:
            raise ValueError(f"{action} is not an action; use {', '.join(PARAMETERS)}")
        return next((advice for advice in self.active(**labels) if advice.action == action), None)

    def active(self, **labels: Unpack[Labels]) -> list[Advice]:
        """Return all the advice for a request with these labels and those of `labelled`."""
        return self._for(as_agent_sees({**self._labels, **in_force(), **checked(labels)}))

    def refresh(self) -> bool:
        """Ask the agent now, and wait for it. Return whether it answered with advice, or with none."""
        stale_at = time.monotonic() + self._stale_seconds
        try:
            status, body = self._agent.ask("GET", _PATH, None, {}, _MAX_BYTES)
            if status != 200:
                raise OSError(f"HTTP {status}")
            found = read_advice(body)
        except OSError as error:
            # What is known stands until it is stale, so that restarting the agent does not lift it.
            if not self._closed:
                why = error.strerror or error
                warn("no advice from %s (%s); service is normal without it", self._agent.url, why)
            return False
        except (ValueError, RecursionError):
            warn("%s did not answer with advice; check that it is the agent's address", self._agent.url)
            self._known = (stale_at, ())
            return False
        if stale_at >= self._known[0]:  # Two threads may be asking.
            self._known = (stale_at, found)
        return True

    def close(self) -> None:
        """Stop asking, and advise nothing more."""
        self._closed = True

    def _standing(self) -> tuple[Advice, ...]:
        self._keep_fresh()
        stale_at, advice = self._known
        return advice if time.monotonic() < stale_at and not self._closed else ()

    def _for(self, labels: Mapping[str, str]) -> list[Advice]:
        return [advice for advice in self._standing() if within(advice.scope, labels)]

    def _start_afresh(self) -> None:
        """Also called in a forked child, which has neither its parent's thread nor its requests."""
        self._started = threading.Lock()
        self._in_flight = InFlight(self._processes)

    def _keep_fresh(self) -> None:
        if self._started.acquire(blocking=False):
            arguments = (weakref.ref(self), self._refresh_seconds)
            try:
                threading.Thread(target=_run, args=arguments, name="inferslo-advice", daemon=True).start()
            except RuntimeError:  # No more threads can start just now.
                self._started.release()


def _run(reference: "weakref.ref[AdviceClient]", pause_seconds: float) -> None:
    while (client := reference()) and not client._closed:
        client.refresh()
        del client  # Lets a client that nobody holds be collected, which ends this thread.
        time.sleep(pause_seconds)


def _agent_at(address: str | None) -> Agent:
    found = destination(address.rstrip("/").removesuffix(_PATH) if address else spell(None))
    if isinstance(found, Agent):
        return found
    if address:
        raise ValueError(f"the agent's address is unusable; give a plain URL such as {LOCAL_AGENT}")
    return Agent(LOCAL_AGENT)


_clients: weakref.WeakSet[AdviceClient] = weakref.WeakSet()


def _after_fork() -> None:
    for client in _clients:
        client._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
