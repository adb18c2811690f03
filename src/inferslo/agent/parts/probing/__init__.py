"""Probes in the running agent. Only `prober` loads an HTTP client."""
