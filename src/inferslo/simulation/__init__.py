"""A seeded queueing simulation of continuous-batching servers, with incidents to inject.

    simulation = Simulation([Traffic(2.0)], incidents=[Incident("queueing", 600, 900, strength=4)])
    batch = simulation.run_until(1_200)

Incidents change only what arrives and what the hardware can do. Every symptom comes out of the queue.
"""

from inferslo.simulation.incidents import Incident
from inferslo.simulation.jobs import Handling, Hook, Job
from inferslo.simulation.lines import request_lines
from inferslo.simulation.server import Server
from inferslo.simulation.service import Simulation
from inferslo.simulation.workload import ListedSizes, Sizes, Traffic

__all__ = [
    "Handling",
    "Hook",
    "Incident",
    "Job",
    "ListedSizes",
    "Server",
    "Simulation",
    "Sizes",
    "Traffic",
    "request_lines",
]
