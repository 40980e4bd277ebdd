"""`python -m clicklr`."""

from clicklr.cli import main

main()
