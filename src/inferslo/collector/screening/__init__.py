"""Which of a log's lines are requests, and the setting to ask for where that cannot be told."""
