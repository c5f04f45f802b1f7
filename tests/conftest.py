import os
import signal
import tempfile

# Check the IR after every pass, and keep the user's own cache out of the tests.
os.environ["COBNUT_VERIFY"] = "1"
if "COBNUT_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["COBNUT_CACHE"] = _cache.name

# A background job inherits an ignored Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_setupnodes():
    """ArviZ writes a file at its first import of the day, and two workers would race for it."""
    import arviz  # noqa: F401
