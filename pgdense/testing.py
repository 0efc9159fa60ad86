"""pytest fixtures that give your tests a throwaway PostGIS in which CALL pgdense.dbscan works.

Put `pytest_plugins = ["pgdense.testing"]` in conftest.py. It needs the extra `testing`.
"""

import os
import secrets
import threading
from collections.abc import Iterator

import docker
import pytest
from testcontainers.community.postgres import PostgresContainer

from pgdense.api import admin
from pgdense.postgres.connect import open_session
from pgdense.runners.worker import Worker

DEFAULT_IMAGE = "postgis/postgis:18-3.6"


@pytest.fixture(scope="session")
def pgdense_container() -> PostgresContainer:
    """The container, not yet started. Override this fixture to adjust it."""
    image = os.environ.get("PGDENSE_TEST_IMAGE", DEFAULT_IMAGE)
    try:
        container = PostgresContainer(image, password=secrets.token_hex(12), driver=None)
        container.get_docker_client().client.ping()
    except (docker.errors.DockerException, OSError) as error:
        pytest.skip(f"there is no container engine to run {image}: {error}")
    return container


@pytest.fixture(scope="session")
def pgdense_url(pgdense_container: PostgresContainer) -> Iterator[str]:
    """A superuser's URL. PostGIS and pgdense are installed, and a worker serves that role."""
    with pgdense_container as container:
        url = container.get_connection_url()
        with open_session(url) as session:
            session.query("CREATE EXTENSION IF NOT EXISTS postgis")
        admin.install(url, runner="worker")
        worker = Worker(url)
        thread = threading.Thread(target=worker.run, daemon=True)
        thread.start()
        while not worker.ready.wait(0.1):
            assert thread.is_alive(), "the pgdense worker could not start"
        yield url
        worker.stop()
        thread.join()
