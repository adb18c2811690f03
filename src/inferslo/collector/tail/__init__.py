"""Follows log files through rotation, so that each line counts once. docs/logs.md has the rules."""

from inferslo.collector.tail.checkpoint import DamagedCheckpointError
from inferslo.collector.tail.follower import FRESH_REQUESTS, Follower
from inferslo.collector.tail.open_log import OpenLog

__all__ = ["FRESH_REQUESTS", "DamagedCheckpointError", "Follower", "OpenLog"]
