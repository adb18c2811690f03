"""Publishes state to other systems."""
