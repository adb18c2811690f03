"""Builds what /metrics shows, from state, when it is scraped."""
