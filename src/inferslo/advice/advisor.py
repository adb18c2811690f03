"""One look at the service, the same for the agent and for a backtest: is it in trouble, why, what helps."""

from collections.abc import Collection, Sequence

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.control import Controller
from inferslo.advice.diagnosis import diagnose
from inferslo.advice.evidence import Finding
from inferslo.advice.history import History
from inferslo.advice.onset import troubled
from inferslo.advice.prompts import Prompt
from inferslo.slo.alerts import AlertKey

EXPLAINED_KINDS = ("burn", "hung", "gpu_fault", "memory_pressure")
"""The alerts that call for a diagnosis, and carry it."""


class Advisor:
    def __init__(self, history: History, controller: Controller) -> None:
        self.history = history
        self.controller = controller
        self.findings: Sequence[Finding] = ()

    def look(
        self, now: float, alerts: Collection[AlertKey], prompts: Collection[Prompt] = ()
    ) -> list[Advice]:
        """Bring `findings` up to date, and return the advice that starts or ends now."""
        engaged = self.controller.engaged
        seen = self.history.observe(now, alerts, degraded=bool(self.controller.active))
        called = engaged or prompts or any(key.kind in EXPLAINED_KINDS for key in alerts)
        wanted = called or troubled(seen.objectives, seen.recent, np.array([now]))[0]
        found = diagnose(seen) if wanted else []
        causes = {finding.cause for finding in found}
        for prompt in prompts:
            # An alert that names an action has that forced, and needs no cause.
            if prompt.action is None and (prompt.cause not in causes if prompt.cause else not causes):
                found.append(prompt.finding())
                causes.add(found[-1].cause)
        self.findings = found
        return self.controller.update(seen, found) if found or engaged else []
