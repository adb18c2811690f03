"""The agent itself

`source` is a configured path or glob, or a receiver such as `push`.
"""

from inferslo.catalogue import Spec

INFO = Spec("inferslo_info", "gauge", ("slo_service", "version"), "Always 1.")
READ = Spec("inferslo_source_requests_total", "counter", ("source",), "Requests read.")
REJECTED = Spec(
    "inferslo_rejected_lines_total", "counter", ("source", "reason"), "Lines that could not be read."
)
IGNORED = Spec(
    "inferslo_ignored_lines_total", "counter", ("source",), "Understood lines that are not requests."
)
NOTICES = Spec(
    "inferslo_notices_total",
    "counter",
    ("source", "kind"),
    "Requests counted despite a flaw, such as future_timestamp, missing_measure or too_many_combinations.",
)
SOURCE_UP = Spec("inferslo_source_up", "gauge", ("source",), "0 while a source cannot be read.")
SOURCE_FILES = Spec("inferslo_source_files", "gauge", ("source",), "Files being followed.")
SOURCE_UNREAD = Spec("inferslo_source_unread_bytes", "gauge", ("source",), "The backlog still to be read.")
SOURCE_GAPS = Spec(
    "inferslo_source_gaps_total",
    "counter",
    ("source",),
    "Times that requests were or may have been lost: from a log, from a pipe (`-`) or with the `ledger`.",
)
LAST_REQUEST = Spec(
    "inferslo_last_request_timestamp_seconds",
    "gauge",
    (),
    "When the newest request ended.",
)
PUSHES = Spec(
    "inferslo_pushes_total",
    "counter",
    ("source", "result"),
    "Pushes, by whether they were stored, a duplicate, unreadable, too_large or failed.",
)
NOTIFICATIONS = Spec(
    "inferslo_notifications_total",
    "counter",
    ("receiver", "result"),
    "Attempts to deliver alerts, by result.",
)
LEDGER_UP = Spec("inferslo_ledger_up", "gauge", (), "0 while the ledger cannot be written.")
LEDGER_SIZE = Spec("inferslo_ledger_size_bytes", "gauge", (), "The size of the ledger.")
LEDGERS_DAMAGED = Spec(
    "inferslo_damaged_ledgers", "gauge", (), "Damaged ledgers that are kept in the state folder."
)
CONFIG_UP = Spec(
    "inferslo_config_last_reload_successful", "gauge", (), "0 while the configuration file is not in force."
)
RELOADS = Spec(
    "inferslo_config_reloads_total",
    "counter",
    ("result",),
    "Reloads of the configuration, by whether it was applied or rejected.",
)
INTERNAL_ERRORS = Spec(
    "inferslo_internal_errors_total",
    "counter",
    ("part",),
    "Unexpected errors that the agent logged and survived.",
)
CPU = Spec("inferslo_process_cpu_seconds_total", "counter", (), "CPU time that the agent's process has used.")
MEMORY = Spec("inferslo_process_resident_memory_bytes", "gauge", (), "Memory that the agent's process holds.")
STARTED = Spec("inferslo_process_start_time_seconds", "gauge", (), "When the agent started.")
