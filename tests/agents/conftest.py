import pytest

from tests.support.spans import collected


@pytest.fixture
def spans():
    """The application has a tracer provider, as it does once it has instrumented a client."""
    with collected() as found:
        yield found
