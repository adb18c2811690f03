"""Builds reports and renders them for people and programs."""
