"""A seeded queueing simulation of continuous-batching servers, with incidents to inject.

    simulation = Simulation([Traffic(2.0)], incidents=[Incident("queueing", 600, 900, strength=4)])
    batch = simulation.run_until(1_200)

Incidents change only what arrives and what the hardware can do. Every symptom comes out of the queue.
"""

from inferslo.cli.demo.simulation.incidents import Incident
from inferslo.cli.demo.simulation.jobs import Handling, Hook, Job
from inferslo.cli.demo.simulation.lines import request_lines
from inferslo.cli.demo.simulation.server import Server
from inferslo.cli.demo.simulation.service import Simulation
from inferslo.cli.demo.simulation.workload import ListedSizes, Sizes, Traffic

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
