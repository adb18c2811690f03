"""Polls the inputs, stores what is new, and deletes what is old."""
