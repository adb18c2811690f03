"""The open alerts, and the recent counts that they are judged on."""
