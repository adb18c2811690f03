"""Wires the parts together: the engine, its loop and the HTTP application."""
