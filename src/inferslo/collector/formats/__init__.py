"""The formats that a log may be in, and telling which it is."""
