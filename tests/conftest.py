import signal
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["cluster"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and Python then installs no handler, so
    # the Ctrl-C tests would hang. Subprocesses get the default disposition once it is handled.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data sets, located beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets in ../shared/data are missing")
    return directory
