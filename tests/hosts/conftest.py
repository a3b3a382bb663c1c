import pytest

from tests.hosts.workers import Workers


@pytest.fixture
def database_url(postgres_url):
    return postgres_url


@pytest.fixture
def workers(tmp_path, api, database_url):
    with Workers(tmp_path, database_url) as workers:
        yield workers
