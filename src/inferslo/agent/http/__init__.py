"""The agent's routes, and what guards them."""
