"""The command line. One file for each command; it parses and prints, and decides nothing."""

__all__ = ["main"]


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    try:
        from ipw.cli._main import dispatch

        dispatch()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
