"""A real object store on loopback."""

import os
import subprocess
import time
import uuid
from urllib.request import ProxyHandler, build_opener

from pyarrow import fs

from tests.support import free_ports

KEYS = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}


class MinIO:
    def __init__(self, folder):
        self._folder, [port] = folder, free_ports(1)
        self._host = f"127.0.0.1:{port}"
        self.query = f"?endpoint_override={self._host}&scheme=http&region=us-east-1"

    def start(self):
        user, password = KEYS.values()
        own = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "HOME": str(self._folder)}
        self._server = subprocess.Popen(
            ["minio", "server", "--quiet", "--address", self._host, self._folder / "data"],
            env=os.environ | own | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"},
        )
        for _ in range(300):
            try:
                build_opener(ProxyHandler({})).open(
                    f"http://{self._host}/minio/health/cluster"
                ).close()
                return
            except OSError:
                time.sleep(0.1)
        raise TimeoutError("MinIO did not start")

    def stop(self):
        self._server.kill()
        self._server.wait()

    def bucket(self):
        """A new one, as a function from a key to its address."""
        name = uuid.uuid4().hex
        system, _ = fs.FileSystem.from_uri(f"s3://{name}{self.query}&allow_bucket_creation=true")
        system.create_dir(name)
        return lambda key: f"s3://{name}/{key}{self.query}"
