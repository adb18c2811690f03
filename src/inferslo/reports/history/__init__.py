"""The parts of a report that tell what happened when: charts, incidents, degraded periods and gaps."""
