"""A one-line progress bar that terminals and notebooks both understand."""

import sys
import time

_BAR_WIDTH = 20
# A run that is over by then shows no bar at all.
_QUIET_SECONDS = 0.3


class ProgressBar:
    """With `show=None` it appears in a terminal or a notebook, and is silent in a pipe."""

    def __init__(self, show: bool | None) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        # Notebooks paint standard error red.
        self._stream = sys.stdout if in_notebook else sys.stderr
        self._forced = bool(show)
        self.wanted = in_notebook or bool(self._stream and self._stream.isatty()) if show is None else show
        self._started = time.monotonic()
        self._width = 0

    def update(self, share: float, note: str) -> None:
        elapsed = time.monotonic() - self._started
        if not self.wanted or (elapsed < _QUIET_SECONDS and not self._forced):
            return
        from shutil import get_terminal_size

        filled = int(share * _BAR_WIDTH)
        line = f"[{'#' * filled:-<{_BAR_WIDTH}}] {int(share * 100):3}%  {_clock(elapsed)}  {note}"
        line = line[: get_terminal_size().columns - 1]
        self._stream.write(f"\r{line:<{self._width}}")
        self._stream.flush()
        self._width = len(line)

    def close(self) -> None:
        if self._width:
            self._stream.write("\n")
            self._stream.flush()


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
