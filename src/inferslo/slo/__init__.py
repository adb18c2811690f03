"""Objectives, budgets and burn alerts. Pure: no files, sockets or clocks."""
