"""Readings of the machine and the model server: one module for each source."""
