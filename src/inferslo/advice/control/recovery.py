"""Decides that an incident is over.

A degraded mode that works hides the symptoms, so this checks the cause.
"""

import numpy as np

from inferslo.advice.control.state import Incident
from inferslo.advice.evidence import Observation
from inferslo.advice.remedies.forecast import FULL_LOAD, Forecaster
from inferslo.advice.remedies.rows import meant_for
from inferslo.advice.remedies.server import Server
from inferslo.advice.remedies.situation import LOAD_CAUSES, MODELLED, Situation
from inferslo.units import DAY, MINUTE

QUIET_SECONDS = 3 * MINUTE
"""How long without a finding ends an incident whose advice nobody applies."""
TRIAL_SECONDS = 5 * MINUTE
"""After this long without a finding, applied advice may be lifted to see what happens."""
_CLEAR_SECONDS = 30
_MAX_DOUBLINGS = 4
_MIN_FLOOD_FACTOR = 2
"""Spending is a flood of requests if input tokens a second rose by more than this factor."""
_WINDOWS_SECONDS = (MINUTE, 2 * MINUTE, 5 * MINUTE)
"""A sharp drop in load shows in a short window, and a slight one only in a long window."""
_TRIALS_IF_IT_MIGHT_FIT, _TRIALS_IF_IT_WILL_NOT = 3, 12
"""How many trial periods to wait before lifting advice while the model still sees the cause."""
_CALM_LOAD_MARGIN = 1.1


def is_over(incident: Incident, observation: Observation, watching_since: float) -> bool:
    """Call it at each evaluation that finds no cause."""
    now, memory = observation.now, incident.memory
    quiet = now - max(incident.found_at, watching_since)
    if not (incident.applied and incident.remedies):
        return quiet >= QUIET_SECONDS
    backoff: int = 2 ** min(incident.strikes, _MAX_DOUBLINGS)
    trials_due = quiet / (TRIAL_SECONDS * backoff)
    if incident.family == "spend":
        return _spending_is_over(incident, observation, quiet, trials_due)
    causes = [choice.cause for choice in incident.choices]
    modelled = [cause for cause in causes if cause in MODELLED]
    if memory.server is None or not modelled:
        return trials_due >= 1
    situation = Situation(observation, memory, modelled[0])
    # A server's capacity shows best when it is full, so that fit stands unless its speed was the cause.
    server = memory.server if modelled[0] in LOAD_CAUSES else situation.fresh_server
    # With no cost fitted to the batch, a batch that the advice has shrunk would pass for a faster server.
    if server is None or not (modelled[0] in LOAD_CAUSES or server.step_seconds_per_request):
        return trials_due >= 1
    if not _cause_has_gone(situation, server, max(incident.started_at, watching_since)):
        incident.clear_since = None
        # The model can be wrong, and it cannot see replicas that were added since.
        return trials_due >= _TRIALS_IF_IT_WILL_NOT or (
            trials_due >= _TRIALS_IF_IT_MIGHT_FIT and _might_fit(situation, server)
        )
    incident.clear_since = incident.clear_since or now
    return now - incident.clear_since >= _CLEAR_SECONDS * backoff and (causes == modelled or trials_due >= 1)


def _spending_is_over(incident: Incident, observation: Observation, quiet: float, trials_due: float) -> bool:
    """A cheaper model ends the alert while the loop goes on, but the loop's prompts still show."""
    memory = incident.memory
    if memory.trouble_load <= _MIN_FLOOD_FACTOR * memory.calm_load:
        return trials_due >= 1
    rows = observation.recent.between(observation.now - TRIAL_SECONDS, observation.now)
    tokens = np.nansum(rows.batch.input_tokens * rows.weight * meant_for(rows.batch, incident.scope))
    halfway = (memory.trouble_load + memory.calm_load) / 2
    # After a day, what began as a runaway is the way things are.
    return quiet >= DAY or (quiet >= QUIET_SECONDS and bool(tokens / TRIAL_SECONDS < halfway))


def _cause_has_gone(situation: Situation, server: Server, seen_since: float) -> bool:
    demand, memory = situation.demand, situation.memory
    watched = (demand.horizon if demand else situation.now) - seen_since
    for seconds in (each for each in _WINDOWS_SECONDS if each <= watched):
        recent = demand.during(seconds) if demand else None
        if recent is None:
            if seconds == _WINDOWS_SECONDS[-1]:
                return True
            continue
        load, doubt = recent.load(server), recent.error_factor(server)
        if load > FULL_LOAD * memory.trouble_load or load * doubt > 1:
            continue
        as_in_calm_times = (
            load <= _CALM_LOAD_MARGIN * memory.calm_load and load * doubt <= FULL_LOAD * memory.trouble_load
        )
        if (
            as_in_calm_times
            or not Forecaster(server, recent.times(doubt), situation.tolerances).under([]).shortfall()
        ):
            return True
    return False


def _might_fit(situation: Situation, server: Server) -> bool:
    recent = situation.demand.during(_WINDOWS_SECONDS[-1]) if situation.demand else None
    return recent is not None and Forecaster(server, recent, situation.tolerances).under([]).worth_trying
