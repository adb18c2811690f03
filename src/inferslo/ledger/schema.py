"""The ledger's tables, and the steps that bring an older ledger up to date."""

APPLICATION_ID = 0x69536C6F
"""Marks the file as ours in SQLite's header: "iSlo"."""

_VERSION_1 = (
    # Read positions, and the objectives in force, for reports that are given no configuration.
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    # A family is something that is counted, such as one definition of a good request; a series is
    # one combination of labels in it.
    "CREATE TABLE families (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE series (
        id INTEGER PRIMARY KEY, family INTEGER NOT NULL, labels TEXT NOT NULL, UNIQUE (family, labels))""",
    # `start` is an epoch minute and `width` a number of minutes. Width 0 holds running totals.
    """CREATE TABLE sums (
        family INTEGER, width INTEGER, start INTEGER, series INTEGER,
        value REAL NOT NULL, count INTEGER NOT NULL,
        PRIMARY KEY (family, width, start, series)) WITHOUT ROWID""",
    # Rows with the same start and width add up. Loose ones are merged and packed from time to time.
    """CREATE TABLE breakdowns (
        start INTEGER NOT NULL, width INTEGER NOT NULL, packed INTEGER NOT NULL, cells BLOB NOT NULL)""",
    "CREATE INDEX breakdowns_by_start ON breakdowns (start, width)",
    "CREATE INDEX loose_breakdowns ON breakdowns (start, width) WHERE NOT packed",
    """CREATE TABLE alerts (
        key TEXT, started_at REAL, ended_at REAL, summary TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (key, started_at))""",
    "CREATE TABLE receipts (digest BLOB PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID",
    # A packed sample of requests from one hour, by when the last of them ended.
    "CREATE TABLE request_samples (last_at REAL NOT NULL, requests BLOB NOT NULL)",
    "CREATE INDEX request_samples_by_time ON request_samples (last_at)",
    "CREATE TABLE advice (episode BLOB PRIMARY KEY, started_at REAL, ended_at REAL, advice BLOB NOT NULL)",
    "CREATE TABLE costs (start INTEGER PRIMARY KEY, width INTEGER NOT NULL, groups BLOB NOT NULL)",
    "CREATE TABLE busy (machine INTEGER, hour INTEGER, bits BLOB NOT NULL, PRIMARY KEY (machine, hour))",
    """CREATE TABLE eras (
        since REAL PRIMARY KEY, watched_until REAL NOT NULL, first_request_at REAL, last_request_at REAL,
        hardware BLOB NOT NULL) WITHOUT ROWID""",
    # `start` is the first minute of the hour (width 1) or the day (width 15) that the cells lie in.
    "CREATE TABLE samples (width INTEGER NOT NULL, start INTEGER NOT NULL, cells BLOB NOT NULL)",
    "CREATE INDEX samples_by_start ON samples (width, start)",
    # In the order of `position`. `expires_at` is set while no configured receiver claims the row.
    """CREATE TABLE outbox (
        position INTEGER PRIMARY KEY, type TEXT NOT NULL, name TEXT NOT NULL, destination TEXT NOT NULL,
        id TEXT NOT NULL, notice BLOB NOT NULL, expires_at REAL, UNIQUE (type, name, destination, id))""",
)

MIGRATIONS = (_VERSION_1,)
"""Step n takes a ledger from version n to n + 1. A released step never changes: add another."""

VERSION = len(MIGRATIONS)
