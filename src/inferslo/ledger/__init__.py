"""The SQLite store of sums by event time, read positions and alerts, and the pipeline that fills it."""
