"""Every cell of the sweep. Cells that share a job and a network form a group, whose peers are measured once for all."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import KIB, MIB, programs
from .contenders import Job, Twinrail
from .testbed import Network

COLLECTIVES = [
    "bcast",
    "reduce",
    "allreduce",
    "reducescatter",
    "scan",
    "exscan",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
]
RANKS = (2, 3, 7, 16)
FEW = (8, 4 * KIB, 64 * KIB, MIB)
#: Linux's default for `net.core.rmem_max`. It caps what a socket asks for, so asking for no more has the same effect.
DEFAULT_RMEM_MAX = 212_992
#: The most bytes in one window, so that the longest messages need no gigabytes of buffers.
WINDOW_BYTES = 64 * MIB


@dataclass(frozen=True)
class Group:
    topic: str
    job: Job
    workloads: list[str]
    ours: list[Twinrail]
    network: Network = field(default_factory=Network)
    #: How many times the usual time each figure gets.
    patience: int = 1

    def cell(self, workload: str, ours: Twinrail) -> str:
        """The name that filters match, such as `ways tasks 2 latency 64 --way values`."""
        place = "tasks" if ours.tasks else self.job.place
        return f"{self.topic} {place} {self.job.ranks} {workload} {ours.variant}".strip()


def windowed(case: str, n: int) -> str:
    window = max(1, WINDOW_BYTES // max(n, 1))
    return f"{case} {n}" + f" --window {window}" * (window < 64)


def both(sizes: tuple[int, ...] | list[int]) -> list[str]:
    return [f"latency {n}" for n in sizes] + [windowed("bandwidth", n) for n in sizes if n]


def defaults() -> dict[str, int]:
    """The sizes among the settings, as this build has them."""
    info = json.loads(
        subprocess.run([programs.rust("twinrail"), "info", "--json"], check=True, capture_output=True).stdout
    )
    units = {"KiB": KIB, "MiB": MIB, "": 1}
    values = {setting["name"]: setting["value"] for setting in info["settings"]}
    names = ("eager_limit", "local_eager_limit", "rendezvous_head", "pack_threshold")
    return {name: int(values[name].rstrip("KMiB")) * units[values[name].lstrip("0123456789")] for name in names}


def groups() -> Iterator[Group]:
    limits = defaults()
    common = [0, 1, 8, 61, 256, 1000, 4 * KIB, 8191, 64 * KIB, 256 * KIB, 1_000_003, MIB, 4 * MIB, 16 * MIB, 64 * MIB]
    # Beside the settings: one packet, one offloaded batch of packets, and one vfrag of 64 of them; one record in a ring,
    # and the longest eager message between tasks.
    edges = {"hosts": [1400, 1500, 60_000, 88_000, 96_000, 128 * KIB], "host": [16_384, 16_385, 32_768, 32_769]}
    thresholds = {"hosts": ["eager_limit", "rendezvous_head"], "host": ["local_eager_limit"]}
    entries = [Twinrail(f"from-{entry}", entry=entry) for entry in ("tokio", "actix")]
    entries.append(Twinrail("c-library", c=True))

    for place in ("hosts", "host"):
        pair = Job(place, 2)
        ours = [Twinrail()] + [Twinrail(tasks=True)] * (place == "host")
        sides = [limits[name] + beyond for name in thresholds[place] for beyond in (0, 1)]
        yield Group("sizes", pair, both(sorted({*common, *edges[place], *sides})), ours)
        yield Group("exchange", pair, [windowed("exchange", n) for n in (*FEW, 16 * MIB)], ours)
        yield Group("small", pair, ["rate 8", "tail 8", "match 100", "match 10000"], ours, patience=5)
        yield Group("entries", pair, [*both(FEW), "rate 8", "allreduce 8", f"allreduce {MIB}"], entries)
        sizes = {way: (64, *FEW[1:]) for way in ("slices", "values", "strided", "incoming")}
        sizes["strided"] += (limits["pack_threshold"], limits["pack_threshold"] + 64)
        yield Group("ways", pair, [f"{each} --way {way}" for way in sizes for each in both(sizes[way])], ours)
        for ranks in RANKS:
            workloads = ["barrier 0", *(f"{case} {n}" for case in COLLECTIVES for n in (8, 4 * KIB, 256 * KIB))]
            workloads += [f"{case} {4 * MIB}" for case in ("bcast", "allreduce")]
            yield Group("collectives", Job(place, ranks), workloads, ours)
        for ranks in (2, 7):
            yield Group("programs", Job(place, ranks), ["jacobi 256 256 2000", "sample_sort 500000"], ours)

    pair = Job("hosts", 2)
    kernels = [Twinrail(backend, settings=(f"BACKEND={backend}",)) for backend in ("io_uring", "sockets")]
    kernels.append(Twinrail("default-rmem", settings=(f"SOCKET_BUFFER={DEFAULT_RMEM_MAX}",)))
    usual = [*both((*FEW, 16 * MIB)), "rate 8", f"exchange {MIB}"]
    yield Group("kernel", pair, usual, kernels)
    yield Group("mtu9000", pair, [*usual, *both((8900, 9000))], [Twinrail()], Network(mtu=9000))
    slow = [*both(FEW), "rate 8", "allreduce 8", f"allreduce {MIB}"]
    yield Group("delay", Job("hosts", 2, "slow"), slow, [Twinrail()], Network("slow", delay=1000), patience=5)
