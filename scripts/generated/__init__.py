"""One module for each set of generated files. Its `files()` returns their text by path."""
