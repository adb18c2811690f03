"""The real agent on simulated traffic."""
