"""Measures what an endpoint can serve."""
