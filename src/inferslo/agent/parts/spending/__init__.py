"""Spend budgets in the running agent."""
