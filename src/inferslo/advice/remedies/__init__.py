"""Which actions will help, with what parameters, and by how much."""
