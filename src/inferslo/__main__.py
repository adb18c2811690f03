"""`python -m inferslo`."""

from inferslo.cli.main import main

main()
