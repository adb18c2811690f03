"""The arithmetic of money: prices by the token, hardware by the hour, and spend budgets."""
