"""Keeps the advisor in the ledger, so that a restart neither drops advice nor forgets what healthy was."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import DecodeError, json

from inferslo.advice.advice import Advice
from inferslo.advice.advisor import Advisor
from inferslo.advice.control import Controller
from inferslo.advice.evidence import RECENT_SECONDS
from inferslo.advice.history import History
from inferslo.advice.outside import OutsideAlert
from inferslo.advice.sample import Sampled
from inferslo.agent.protocols import Storage
from inferslo.config.schema import Config
from inferslo.ledger.requests import pack_baseline, unpack_baseline

_BASELINE, _CONTROLLER, _OUTSIDE = "advice.baseline", "advice.controller", "advice.prompts"
_MAX_UNSAVED = 64


class StoredAdvisor:
    def __init__(self, storage: Storage, config: Config) -> None:
        self._storage = storage
        ledger, now = storage.ledger, storage.clock()
        baseline = ledger.kv.get(_BASELINE)
        history = History(config.objectives, unpack_baseline(baseline) if baseline else None)
        history.add(ledger.requests.between(now - RECENT_SECONDS, now))
        controller = Controller(config.advice.policy(), ledger.kv.get(_CONTROLLER))
        self.advisor = Advisor(history, controller, config.spend_budgets)
        self.outside: dict[str, OutsideAlert] = {}
        with suppress(DecodeError):  # Their senders repeat them, so this is no reason to distrust the ledger.
            self.outside = json.decode(ledger.kv.get(_OUTSIDE) or b"{}", type=dict[str, OutsideAlert])
        # Only a change is stored, or an empty fallback ledger's values would later replace the real ones.
        self._saved = self._encoded()
        self._baseline = history.baseline
        self._requests: list[Sampled] = []
        self._episodes: list[Advice] = []

    def add(self, requests: Sampled) -> None:
        self.advisor.history.add(requests)
        self._requests.append(requests)
        if len(self._requests) > _MAX_UNSAVED:
            self._requests = [self._unsaved(self._storage.clock())]

    def save(self, changes: Iterable[Advice], now: float) -> None:
        """What cannot be written stays in force, and is tried again the next time."""
        storage, ledger, baseline = self._storage, self._storage.ledger, self.advisor.history.baseline
        self._episodes += changes
        values = self._encoded()
        changed = {name: value for name, value in values.items() if value != self._saved[name]}
        if baseline is not self._baseline:
            changed[_BASELINE] = pack_baseline(baseline)
        if not (changed or self._requests or self._episodes):
            return
        with storage.log_errors("advice"):
            with storage.transaction():
                ledger.requests.keep(now - RECENT_SECONDS, now)
                ledger.requests.add(self._unsaved(now))
                ledger.advice.save(self._episodes)
                for name, value in changed.items():
                    ledger.kv.set(name, value)
            self._saved, self._baseline, self._requests, self._episodes = values, baseline, [], []

    def _encoded(self) -> dict[str, bytes]:
        return {_CONTROLLER: self.advisor.controller.state(), _OUTSIDE: json.encode(self.outside)}

    def _unsaved(self, now: float) -> Sampled:
        return Sampled.joined(self._requests).between(now - RECENT_SECONDS, now).thinned()
