"""An S3 server on loopback, by moto. The environment sends every request to it alone."""

import logging
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import boto3
import pytest
from distributed import LocalCluster

KEY_ID, SECRET = "AKIADUMMYKEYID", "dummy/secret+key"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def s3_server():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not _is_listening(port):
            assert server.poll() is None, "moto did not start"
            time.sleep(0.1)
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                    patch.delenv(name)
            for name, value in {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": KEY_ID,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_REGION": "us-east-1",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            }.items():
                patch.setenv(name, value)
            yield port
    finally:
        server.kill()
        server.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Bucket:
    def __init__(self, port):
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        self.name = f"bucket-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def put(self, content, key):
        if hasattr(content, "to_csv"):
            content = content.to_csv(index=False)
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def upload(self, path):
        """Copies a local file or folder under the same name, and returns its URL."""
        for file in filter(Path.is_file, [Path(path), *Path(path).rglob("*")]):
            self.put(file.read_bytes(), file.as_posix())
        return f"{self.url}/{Path(path).as_posix()}"


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)


def one_worker_cluster():
    """A Dask cluster on loopback. Its worker takes the environment of the moment that it starts."""
    return LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.CRITICAL,
    )
