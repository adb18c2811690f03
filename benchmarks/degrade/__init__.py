"""Overloads a real llama-server twice with the same arrivals: with advice applied, and without."""
