"""Why a budget burns and which degraded mode will help. Pure: no files, sockets or clocks."""
