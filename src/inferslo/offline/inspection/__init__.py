"""What `inferslo inspect` finds out about a log. None of it is the log's content."""
