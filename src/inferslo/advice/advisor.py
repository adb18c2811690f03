"""One evaluation, the same for the agent and a backtest: is a budget burning, why, and what would help."""

from collections.abc import Collection, Sequence

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.control import Controller
from inferslo.advice.diagnosis import diagnose
from inferslo.advice.diagnosis.spending import calls_for_advice, spenders
from inferslo.advice.evidence import Finding
from inferslo.advice.history import History
from inferslo.advice.onset import burning_at
from inferslo.advice.outside import OutsideAlert
from inferslo.cost.spend.budget import SpendBudget
from inferslo.slo.alerts import AlertKey

EXPLAINED_KINDS = ("burn", "hung", "gpu_fault", "memory_pressure")
"""The alerts that say that requests are going bad."""


def is_explained(key: AlertKey) -> bool:
    """Return whether an alert calls for a diagnosis, and carries it."""
    return key.kind in EXPLAINED_KINDS or calls_for_advice(key)


class Advisor:
    def __init__(self, history: History, controller: Controller, budgets: Sequence[SpendBudget] = ()) -> None:
        self.history = history
        self.controller = controller
        self.findings: Sequence[Finding] = ()
        self._budgets = budgets

    def look(
        self, now: float, alerts: Collection[AlertKey], outside: Collection[OutsideAlert] = ()
    ) -> list[Advice]:
        """Bring `findings` up to date, and return the advice that starts or ends now."""
        controller = self.controller
        engaged = controller.engaged
        seen = self.history.observe(now, alerts, degraded=controller.may_hide_symptoms)
        spending = [*alerts, *(alert.spend for alert in outside if alert.spend)]
        outside = [alert for alert in outside if not alert.spend]
        called = (
            controller.has_service_incident or outside or any(key.kind in EXPLAINED_KINDS for key in alerts)
        )
        wanted = called or burning_at(seen.objectives, seen.recent, np.array([now]))[0]
        found = diagnose(seen) if wanted else []
        if self._budgets:
            found += spenders(seen, self._budgets, spending, [*controller.findings, *self.findings])
        causes = {finding.cause for finding in found}
        for alert in outside:
            # An alert that names an action has that forced, and needs no cause.
            if alert.action is None and (
                alert.cause not in causes if alert.cause else not causes - {"spend"}
            ):
                found.append(alert.finding())
                causes.add(found[-1].cause)
        self.findings = found
        return controller.update(seen, found) if found or engaged else []
