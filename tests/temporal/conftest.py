"""One Temporal server, one database and two workers, shared by the tests of this folder."""

import pytest

from tests.support import postgres
from tests.support.temporal import workers
from tests.temporal import graphs


@pytest.fixture(scope="session")
def database():
    return postgres.shared().database()


@pytest.fixture(scope="session")
def pool(database):
    with workers(*graphs.SERVED, store=database) as running:
        yield running


@pytest.fixture
def remote(pool, database):
    """The options that send a run to the workers."""
    return {"executor": pool.executor, "store": database}


@pytest.fixture
def desk(tmp_path):
    return {"desk": str(tmp_path), "log": []}
