"""The agent's own requests. `client` sends one and measures it; when to do so is up to the caller."""
