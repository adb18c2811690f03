"""The parts of a report that tell what happened when: charts, incidents, degraded spells and gaps."""
