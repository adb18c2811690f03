"""When to enter a degraded mode, and when to leave it."""

from inferslo.advice.control.controller import Controller

__all__ = ["Controller"]
