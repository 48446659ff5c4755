"""`recsys serve` as a process on loopback, and small models for it."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

import recsys
from recsys.data import synthetic
from tests.servers import until
from tests.support import NO_CATCH_UP, NO_SPLITS, ROOT, SMALL

JSON = {"Content-Type": "application/json"}


def small_run(out, task="session", model="gng-ode", catalogue=True):
    """A model of the synthetic shop, after two steps."""
    log = synthetic.orders(30) if task == "history" else synthetic.events(100)
    is_neural = model not in ("popular", "frequent", "recent")
    return recsys.train(
        model,
        log,
        catalogue=synthetic.catalogue() if catalogue else None,
        out=out,
        log_options=NO_SPLITS | {"task": task},
        settings=SMALL | NO_CATCH_UP | {"train.max_steps": 2} if is_neural else {},
        device="cpu",
        progress=False,
    )["run"]


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path
    scratch: Path  # its $TMPDIR
    headers: dict = field(default_factory=dict)  # sent with each request

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send(self, method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read().decode())

    def get(self, path, **headers):
        return self.send("GET", path, headers=headers)

    def post(self, path, **body):
        return self.send("POST", path, json.dumps(body), JSON)

    def recommend(self, **body):
        return self.post("/v1/recommend", **body)

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"recsys_serve_{name}" and labels.items() <= sample.labels.items()
        )


@contextmanager
def serving(place, *options, token=None, ready=True, python=sys.executable, cwd=ROOT):
    command = [python, "-m", "recsys", "serve", place, "--port", 0, *options]
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as out:
        (scratch := Path(folder, "scratch")).mkdir()
        own = {"RECSYS_TOKEN": token or "", "RECSYS_TOKEN_FILE": "", "TMPDIR": str(scratch)}
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | own, stdout=out, stderr=out
        )

        def while_running(value):
            assert process.poll() is None, log.read_text()
            return value

        try:
            port = until(lambda: while_running(re.search(r"http://.*:(\d+)", log.read_text())))[1]
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            server = Server(process, int(port), log, scratch, headers)
            probe = "/readyz" if ready else "/healthz"
            until(lambda: while_running(server).get(probe).status == 200)
            yield server
        finally:
            process.kill()
            process.wait()
