"""Outages that leave no bad request in a budget: traffic that stops, and traffic that is refused."""
