"""Progress on a terminal: one line that is rewritten, and wiped when the work ends."""

import sys

_QUIET_FOR = 0.5  # seconds, so that quick work shows nothing


class TerminalProgress:
    """Shows the stage, the count and the time on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._shown = 0

    def __call__(self, stage: str, steps: int, seconds: float) -> None:
        if seconds >= _QUIET_FOR and sys.stderr.isatty():
            self._show(f"{stage}: {steps:,} steps, {seconds:.1f} s")

    def wipe(self) -> None:
        """Remove the line."""
        if self._shown:
            self._show("")

    def _show(self, line: str) -> None:
        self._shown = max(self._shown, len(line))  # first, so that the line is wiped even if Ctrl-C comes now
        sys.stderr.write(f"\r{line:{self._shown}}\r")
        sys.stderr.flush()
        self._shown = len(line)
