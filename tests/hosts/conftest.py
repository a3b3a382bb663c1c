import pytest


@pytest.fixture
def database_url(postgres_database_url):
    return postgres_database_url
