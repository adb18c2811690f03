"""When a server counts as hung: its own gauges and the probes each give a verdict.

Idle is not hung, and neither is slow. A verdict needs work that stands still, or silence from something that
used to answer, and once given it stands until there is a sign of life.
"""
