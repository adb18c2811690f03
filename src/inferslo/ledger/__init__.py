"""The SQLite store: roll-ups by event time, read positions and alert episodes."""
