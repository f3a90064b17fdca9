"""Starts the `flowodds` command. It imports nothing that could fail before it can answer for the failure."""

import sys
import traceback

_EXIT_ERROR = 2


def main() -> None:
    """Python and click exit with 1 after an error or Ctrl-C, and from `compare` that would say "fail"."""
    try:
        from flowodds.cli import main as commands

        commands(prog_name="flowodds")
    except BaseException as error:
        is_help = isinstance(error, SystemExit) and not error.code
        if sys.argv[1:2] != ["compare"] or is_help or hasattr(error, "is_verdict"):
            raise
        try:
            if not isinstance(error, SystemExit) or isinstance(error.code, str):
                traceback.print_exc()
        finally:
            raise SystemExit(_EXIT_ERROR)


if __name__ == "__main__":
    main()
