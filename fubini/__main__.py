"""`python -m fubini` is the `fubini` command."""

import sys

from fubini.cli import main

if __name__ == "__main__":
    sys.exit(main())
