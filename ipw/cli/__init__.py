"""The command line. One file for each command; it parses and prints, and decides nothing."""

from ipw.cli._main import main

__all__ = ["main"]
