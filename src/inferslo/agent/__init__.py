"""The daemon. `main` runs the process, `engine` holds its state, and `wiring` lists its parts."""
