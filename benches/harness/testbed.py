"""The two test hosts of tests/testbed, and the networks between them."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import ROOT, programs

SCRIPT = str(ROOT / "tests/testbed")
HOSTS = ("h0", "h1")
NAME = os.environ.setdefault("TESTBED", f"bench{os.getpid()}")


def do(*words: object) -> str:
    """Runs one of the testbed's commands."""
    return subprocess.run([SCRIPT, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def on(host: str, *command: str) -> list[str]:
    """A command, moved to a host."""
    return [SCRIPT, "exec", host, *command]


def pids() -> set[int]:
    """The processes on the hosts."""
    return {int(pid) for host in HOSTS for pid in do("pids", host).split()}


def bytes_sent(pid: int, rail: str) -> int:
    """What has left by a rail of the host where `pid` runs."""
    devices = (line.split() for line in Path(f"/proc/{pid}/net/dev").read_text().replace(":", " ").splitlines())
    return next(int(fields[9]) for fields in devices if fields[0] == rail)


@dataclass(frozen=True)
class Network:
    """The rails that a job may use, and what is wrong with them."""

    rails: str = "rail0"
    mtu: int = 1500
    #: Arguments for tests/testbed, such as "loss 10".
    faults: tuple[str, ...] = ()
    #: Microseconds each way on the rail called `slow`, which exists only if there are any.
    delay: int = 0

    @contextlib.contextmanager
    def up(self) -> Iterator[None]:
        """Makes the hosts afresh, and afterwards removes them with all that runs there."""
        with contextlib.ExitStack() as stack:
            stack.callback(do, "down")
            do("up", self.mtu)
            for fault in self.faults:
                do(*fault.split())
            if self.delay:
                relay = on("h0", "chrt", "--fifo", "1", programs.rust("delay"), "slow", "far", f"{self.delay}us")
                process = stack.enter_context(subprocess.Popen(relay, stdout=subprocess.PIPE))
                stack.callback(process.kill)
                if not process.stdout.readline():
                    raise RuntimeError("the relay did not start")
                self._connect_relay()
            yield

    def _connect_relay(self) -> None:
        do("exec", "h0", "ip", "link", "set", "far", "netns", f"{NAME}-h1", "name", "slow")
        for number, host in enumerate(HOSTS, start=1):
            do("exec", host, "ip", "address", "add", f"10.77.2.{number}/24", "dev", "slow")
            do("exec", host, "ip", "link", "set", "slow", "addrgenmode", "none")
            do("exec", host, "ip", "link", "set", "slow", "mtu", self.mtu, "up")
