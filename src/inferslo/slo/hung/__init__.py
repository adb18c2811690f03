"""When a server counts as hung: its own gauges and the probes each give a verdict.

Idle is not hung, and neither is slow. A server is hung if it has work and makes no progress, or if it used to
answer and no longer does. It stays so until it shows progress or answers again.
"""
