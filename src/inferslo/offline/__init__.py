"""What `report` and `backtest` make of saved logs and GPU readings."""

from inferslo.offline.logs import Offline

__all__ = ["Offline"]
