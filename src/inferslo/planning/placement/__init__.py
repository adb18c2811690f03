"""Where traffic should run: a hosted API, GPUs, CPUs, or some of each. No files, sockets or clocks."""
