"""Budgets of dollars or tokens for a calendar period."""
