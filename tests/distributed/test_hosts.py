"""`make chaos`: jobs on a head and a worker that share only a network, and a store on it.

The nodes have the environment of cluster/Dockerfile, and the worker starts as in cluster/aws.yaml.
"""

import json
import re
import secrets
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
import yaml

from tests.distributed.hosts import new_network
from tests.minio import KEYS
from tests.servers import need, until
from tests.support import BENCHMARKS, ROOT, SMALL, needs_benchmarks, set_options

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(1800)]

ONE_CPU = ("--num-cpus=1", "--object-store-memory=200000000")
JOB = ("python", "jobs/train_gngode.py")


@pytest.fixture(scope="module")
def network():
    need("minio")
    with new_network() as network:
        own = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), KEYS.values(), strict=True))
        store = replace(network.switch, extra=own | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"})
        store.run("mkdir", "-p", store.home / "data" / "shop")
        log = store.serve("minio", "server", f"--address={store.address}:9000", store.home / "data")
        until(lambda: "API: " in log.read_text())
        yield network


@pytest.fixture(scope="module")
def head(network):
    image = dict(re.findall(r"\b(RAY_\w+)=(\w+)", (ROOT / "cluster" / "Dockerfile").read_text()))
    store = {"AWS_ENDPOINT_URL": f"http://{network.switch.address}:9000"}
    store |= {"AWS_DEFAULT_REGION": "us-east-1", "RECSYS_RUNS": "s3://shop/runs"}
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    host = replace(network.add("head"), extra=image | store | token)
    addresses = (f"--{each}={host.address}" for each in ("node-ip-address", "dashboard-host"))
    log = host.serve("ray", "start", "--head", "--block", *addresses, *ONE_CPU)
    until(lambda: "Ray runtime started" in log.read_text(), 180)
    return host


@pytest.fixture
def worker(network, head):
    config = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text().replace("/app", str(ROOT)))
    options = dict(option.split(" ", 1) for option in config["docker"]["worker_run_options"])
    host = network.add("worker", options["--entrypoint"])
    host = replace(host, extra=head.extra | {"RAY_HEAD_IP": head.address})
    [command] = config["worker_start_ray_commands"]
    host.shell(" ".join([command, *ONE_CPU]))
    yield host
    host.shut_down()


class Job:
    def __init__(self, process):
        self._process, self.log = process, ""

    def read_until(self, pattern):
        for line in self._process.stdout:
            print(line, end="")
            self.log += line
            if found := re.search(pattern, line):
                return found
        pytest.fail(f"The job ended without {pattern!r}. {self._process.stderr.read()}")


@contextmanager
def submitted(head, *options, environment=None):
    name, given = secrets.token_hex(8), json.dumps({"env_vars": environment or {}})
    submit = ("ray", "job", "submit", f"--submission-id={name}", f"--runtime-env-json={given}")
    with head.start(*submit, "--", *JOB, *options) as process:
        try:
            yield Job(process)
        finally:
            head.run("ray", "job", "stop", name)
            process.kill()


def test_the_hosts_share_no_files_and_their_names_lead_to_loopback(head, worker):
    head.run("touch", head.home / "own")

    assert head.seen(head.home / "own").exists() and not worker.seen(head.home / "own").exists()
    for host in (head, worker):
        assert host.shell("getent hosts $(hostname)").split() == ["127.0.1.1", host.name]


@needs_benchmarks
def test_tmall_reaches_its_accuracy_though_the_link_is_cut_for_30_seconds(network, head, worker):
    train, test = (BENCHMARKS / "tmall" / f"{split}.parquet" for split in ("train", "test"))
    data = "s3://shop/tmall"
    head.run("recsys", "prepare", train, "--test", test, "--valid-fraction", 0, "--out", data)

    with submitted(head, "--data", data) as job:
        job.read_until("Training on 2 CPU workers .* to step 1,374")
        job.read_until(r"step ([4-9]\d\d|1,[01]\d\d)/1,374")
        with network.cut(worker):
            time.sleep(30)
        job.read_until("Trained 1,374 steps")
        job.read_until("Job '.*' succeeded")

    assert "restarted" not in job.log and "Traceback" not in job.log
    for metric, expected in (("hr@20", 52.3), ("mrr@20", 23.5)):
        assert float(re.search(rf" {metric} +(\S+)", job.log)[1]) > expected - 0.3


@pytest.mark.usefixtures("worker")
def test_workers_that_cannot_meet_say_so_at_the_first_attempt(head):
    with submitted(head, *set_options(SMALL), environment={"GLOO_SOCKET_IFNAME": "lo"}) as job:
        job.read_until("Error: The worker on 192.0.2.* can't reach the others .* interface lo")
        job.read_until("Job '.*' failed")

    assert "restart" not in job.log and "Traceback" not in job.log


def test_a_machine_that_shuts_down_is_drained(head, worker):
    endless = {"train.epochs": 10**6, "eval.every_steps": 10**6, "train.checkpoint_every": 10**6}
    with submitted(head, "--workers", "1:2", *set_options(SMALL | endless)) as job:
        job.read_until("on 2 CPU workers")  # It may start on one, before the worker has joined.
        worker.shut_down()
        job.read_until("being drained. Saving a checkpoint")
        job.read_until(r"Resuming after step [1-9].* on 1 CPU worker")


def test_a_rayjobs_submitter_notices_a_head_that_is_silent_or_has_lost_the_job(network, head):
    pod = yaml.safe_load((ROOT / "k8s/jobs/common.yaml").read_text())["spec"][
        "submitterPodTemplate"
    ]
    probe = pod["spec"]["containers"][0]["livenessProbe"]["exec"]["command"]
    head.run("ray", "job", "submit", "--submission-id=known", "--no-wait", "--", "true")
    host, address = network.add("submitter"), {"RAY_DASHBOARD_ADDRESS": f"{head.address}:8265"}
    known, lost = (
        replace(host, extra=head.extra | address | {"RAY_JOB_SUBMISSION_ID": name})
        for name in ("known", "lost")
    )

    known.run(*probe)
    assert "404" in lost.run(*probe, status=1)
    with network.cut(host):
        assert "timed out" in known.run(*probe, status=1)


def test_the_local_head_listens_only_on_loopback_and_a_command_joins_it(network):
    laptop = network.add("laptop")
    laptop.shell(f"ip route add default via {network.switch.address}")
    script = ("python", "cluster/local.py", "--state", laptop.home / "state")
    laptop.run(*script, "start", *ONE_CPU)
    addresses = [line.split()[3] for line in laptop.run("ss", "-Hltn").splitlines()]
    command = ("recsys", "train", "gng-ode", *set_options(SMALL | {"train.max_steps": 2}))

    assert len(addresses) > 2 and [each for each in addresses if "127.0.0.1" not in each] == []
    assert "can have at most 1" in laptop.run(*command, "--workers", 2, status=2)
    assert json.loads(laptop.run(*command, "--workers", 1, "--json"))["steps"] == 2
    laptop.run(*script, "stop")
