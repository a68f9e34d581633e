"""The libraries that are compared, and how each is launched on the test hosts."""

import os
from dataclasses import dataclass
from pathlib import Path

from . import CORES, programs, testbed

HERE = Path(__file__).resolve().parent
SSH, RANK = str(HERE / "ssh"), str(HERE / "rank")
#: Each program's Rust form, where it has another name than its C form in peers/.
IN_RUST = {"mpi_bench": "twinrail bench", "jacobi": "examples/jacobi", "sample_sort": "examples/sample_sort"}


@dataclass(frozen=True)
class Job:
    """Where ranks run: dealt in turn to two `hosts`, as processes on one `host`, or as `tasks` in one process."""

    place: str
    ranks: int
    rails: str = "rail0"

    @property
    def crowded(self) -> bool:
        return self.ranks > len(CORES)

    def each_rank(self, inputs: str) -> list[str]:
        """What a program's command line starts with: each process gets a core of its own, if there are enough."""
        return [RANK, "-" if self.crowded or self.place == "tasks" else ",".join(map(str, CORES)), inputs]


@dataclass(frozen=True)
class Twinrail:
    """Twinrail with default settings, or a named variant of it."""

    variant: str = ""
    #: Runs ranks as tasks where the peers run them as processes of one host.
    tasks: bool = False
    settings: tuple[str, ...] = ()
    #: The `--entry` and `--way` of `twinrail bench`, where they are not the usual ones.
    entry: str = ""
    way: str = ""
    #: Runs the peers' C program on Twinrail's C library.
    c: bool = False
    #: Another build of the command, to be measured instead.
    build: str = ""

    @property
    def name(self) -> str:
        return " ".join(filter(None, ["twinrail", "tasks" * self.tasks, self.variant]))

    def command(self, job: Job, program: str, arguments: list[str], inputs: str = "-") -> list[str]:
        job = Job("tasks", job.ranks) if self.tasks else job
        if self.c:
            programs.rust("libmpi_abi.so")
            words = [programs.c(program, "abi")]
        else:
            binary, *subcommand = IN_RUST.get(program, program).split()
            words = [self.build or programs.rust(binary), *subcommand, *(["--entry", self.entry] if self.entry else [])]
        placement = {"hosts": ["--hosts", "h0,h1", "--ssh", SSH], "host": [], "tasks": ["--tasks"]}[job.place]
        launch = [programs.rust("twinrail"), "run", "-n", str(job.ranks), *placement, "--"]
        settings = [f"TWINRAIL_RAILS={job.rails}", *(f"TWINRAIL_{setting}" for setting in self.settings)]
        return testbed.on("h0", "env", *settings, *launch, *job.each_rank(inputs), *words, *arguments)


@dataclass(frozen=True)
class Peer:
    """Another library. In `options`, {rails} stands for the job's rails and {rail} for the first of them."""

    name: str
    library: str
    options: str
    c, way = True, ""

    def command(self, job: Job, program: str, arguments: list[str], inputs: str = "-") -> list[str]:
        if self.library == "openmpi":
            launcher = "mpirun"
            options = f"--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle {job.crowded:d}"
            hosts = f"--host h0:{job.ranks},h1:{job.ranks} --map-by node --prtemca prte_if_include mgmt"
            hosts += " --prtemca plm_ssh_agent"
        else:
            launcher, options = "mpiexec", ""
            hosts = "-hosts h0,h1 -iface mgmt -genv MPIR_CVAR_CH4_NETMOD ofi -launcher ssh -launcher-exec"
        words = [str(programs.peer(self.library) / "bin" / launcher), "-n", str(job.ranks), *options.split()]
        words += [*hosts.split(), SSH] if job.place == "hosts" else []
        words += self.options.format(rails=job.rails, rail=job.rails.split(",")[0]).split()
        return testbed.on("h0", *words, *job.each_rank(inputs), programs.c(program, self.library), *arguments)


Contender = Twinrail | Peer

UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
PEERS = {
    peer.name: peer
    for peer in [
        Peer("ompi-sm", "openmpi", "--mca pml ob1 --mca btl self,sm"),
        Peer("ompi-ucx-sm", "openmpi", f"{UCX} -x UCX_TLS=self,sm"),
        Peer("mpich-sm", "mpich", "-genv UCX_TLS self,sm"),
        Peer("ompi-tcp", "openmpi", "--mca pml ob1 --mca btl self,sm,tcp --mca btl_tcp_if_include {rails}"),
        Peer("ucx-tcp", "openmpi", UCX + " -x UCX_TLS=self,sm,tcp -x UCX_NET_DEVICES={rails}"),
        Peer("mpich-tcp", "mpich", "-genv FI_PROVIDER tcp -genv FI_TCP_IFACE {rail}"),
        Peer("mpich-udp", "mpich", "-genv FI_PROVIDER udp;ofi_rxd -genv FI_UDP_IFACE {rail}"),
    ]
}


def rivals(job: Job) -> list[Peer]:
    """The peers to beat. MPICH never yields a core, so it is left out where ranks share them."""
    names = ["ompi-tcp", "ucx-tcp"] + ["mpich-tcp"] * (not job.crowded)
    return [PEERS[name] for name in (names if job.place == "hosts" else ["ompi-sm", "ompi-ucx-sm"])]


def overrides() -> list[str]:
    """The settings in our own environment, which reach every Twinrail job and so belong in a report."""
    return sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("TWINRAIL_"))
