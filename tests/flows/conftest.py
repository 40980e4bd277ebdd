import time

import psutil
import pytest

_TIMEOUT_SECONDS = 150


@pytest.fixture(scope="session")
def wait_until():
    """Return a function that polls `condition` until its value is true, and returns that value."""

    def poll_condition(condition):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return value

    return poll_condition


@pytest.fixture
def wait_for_exit(wait_until):
    """Return a function that waits until all `processes`, which need not be children, have exited."""

    def has_exited(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return lambda processes: wait_until(lambda: all(map(has_exited, processes)))
