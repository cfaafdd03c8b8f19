import pytest
from servers.minio import minio


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The one MinIO of the test run; `s3.new_bucket()` gives a test a place of its own."""
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server
