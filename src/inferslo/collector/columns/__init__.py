"""Turning the raw values that a format found into the columns of a Batch."""
