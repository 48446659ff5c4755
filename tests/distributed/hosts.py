"""Hosts on a private network, made of Linux namespaces. The machine's own network isn't touched."""

import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.machine import Machine, new_machine
from tests.servers import need
from tests.support import ROOT

_APART = ("--net", "--mount", "--uts", "--pid")
_IDLE = "bash -c 'sleep infinity & wait'"  # As a first process, bash collects orphans.


@dataclass(frozen=True)
class Host(Machine):
    """Has its own name, address, processes and home. The checkout is the same on all."""

    name: str = ""
    address: str = ""
    pid: int = 0  # of its first process

    @property
    def environment(self):
        """Without the tests' choice of an interface, and without any proxy."""
        usual = super().environment | {"TMPDIR": str(self.home)}
        dropped = ("_SOCKET_IFNAME", "_PROXY", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
        return {key: value for key, value in usual.items() if not key.upper().endswith(dropped)}

    def start(self, *command):
        return super().start("nsenter", f"--target={self.pid}", *_APART, f"--wdns={ROOT}", *command)

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def serve(self, *command):
        """Start a command that lasts as long as the host. Returns its log."""
        log = self.home / f"{command[0]}.log"
        self.shell(f"setsid {shlex.join(map(str, command))} </dev/null >{log} 2>&1 &")
        return self.seen(log)

    def shut_down(self):
        """As `docker stop` does: SIGTERM to the first process, and a wait for its end."""
        with suppress(psutil.NoSuchProcess):
            (first := psutil.Process(self.pid)).terminate()
            first.wait(60)

    def seen(self, path):
        """Where the test finds a path of this host."""
        return Path(f"/proc/{self.pid}/root{path}")


class Network:
    """A switch, and the hosts that are plugged into it. The switch is a host too."""

    def __init__(self, stack):
        self._stack, self._machine, self._count = stack, stack.enter_context(new_machine()), 0
        self.switch = self._boot("switch", _IDLE)
        self.switch.shell("ip link add name eth0 type bridge")
        self._connect(self.switch)

    def add(self, name, entrypoint=_IDLE):
        """`entrypoint` is the host's first process. The host lasts as long as it does."""
        host = self._boot(name, entrypoint)
        self.switch.shell(f"ip link add name {_port(host)} master eth0 up type veth peer name new")
        # Only the switch's network is entered, since it can't see the host's processes.
        move = ("ip", "link", "set", "new", "netns", host.pid, "name", "eth0")
        self._machine.run("nsenter", f"--target={self.switch.pid}", "--net", *move)
        self._connect(host)
        return host

    @contextmanager
    def cut(self, host):
        """The switch drops the host's packets. Neither side is told."""
        self.switch.shell(f"ip link set dev {_port(host)} nomaster")
        try:
            yield
        finally:
            self.switch.shell(f"ip link set dev {_port(host)} master eth0")

    def _connect(self, host):
        host.shell(f"ip address add {host.address}/24 dev eth0; ip link set dev eth0 up")

    def _boot(self, name, entrypoint):
        """As on Debian, the host's name resolves to 127.0.1.1."""
        home, self._count = self._machine.home, self._count + 1
        script = f"""
            mount -t tmpfs own {home}; mount -t tmpfs own /dev/shm
            echo '{{}}' > {home}/ray_bootstrap_config.yaml
            printf '127.0.0.1 localhost\\n127.0.1.1 {name}\\n' > {home}/hosts
            mount --bind {home}/hosts /etc/hosts; hostname {name}; ip link set dev lo up
            echo up; exec {entrypoint}
        """
        # The host, and all that runs on it, ends with `holder`, and that with the tests' process.
        holding = (
            "setpriv",
            "--pdeathsig=KILL",
            "unshare",
            *_APART,
            "--mount-proc",
            "--kill-child",
        )
        holder = subprocess.Popen(
            [*holding, "bash", "-ec", script], env=Host(home).environment, stdout=subprocess.PIPE
        )
        self._stack.enter_context(holder)
        self._stack.callback(holder.kill)
        assert holder.stdout.readline() == b"up\n"
        [first] = psutil.Process(holder.pid).children()
        return Host(home, name=name, address=f"192.0.2.{self._count}", pid=first.pid)


def _port(host):
    return f"port{host.pid}"


@contextmanager
def new_network():
    need("unshare", "nsenter", "setpriv", "ip")
    trial = ("unshare", *_APART, "--fork", "ip", "link", "add", "type", "veth")
    if os.geteuid() or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("making network namespaces needs root's rights")
    with ExitStack() as stack:
        yield Network(stack)
