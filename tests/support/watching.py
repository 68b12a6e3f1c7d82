"""What the tests of all the adapters need."""

from wavetrail.stores import DEFAULT_FOLDER
from wavetrail.stores.buffer import buffer_for


def wait_for_writes():
    """Wait for the thread that writes watched runs to folders. It is also what logs that a folder cannot be written."""
    buffer_for(str(DEFAULT_FOLDER)).wait_for_writes()
