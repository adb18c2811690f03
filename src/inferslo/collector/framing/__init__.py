"""Cutting a stream of bytes into whole lines."""
