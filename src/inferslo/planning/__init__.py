"""`inferslo plan` and `inferslo loadtest`: where traffic should run, and what a machine can serve."""
