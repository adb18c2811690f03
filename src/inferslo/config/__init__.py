"""The configuration file: one module per section, loading, and error messages."""
