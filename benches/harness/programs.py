"""Finding and building the programs that are measured."""

import argparse
import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import ROOT, SCRATCH

PEERS = Path(
    os.environ.get("PEERS_PREFIX") or Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mpi-peers"
)
BUILD = ["cargo", "build", "--release", "--workspace", "--lib", "--example=jacobi", "--example=sample_sort"]
BUILD += [f"--bin={name}" for name in ("twinrail", "start", "delay", "soak")]

binaries = SCRATCH.parent / "release"


def arguments(description: str) -> argparse.ArgumentParser:
    """A parser with the option that every command has."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="use this cargo output instead of building")
    return parser


def prepare(args: argparse.Namespace) -> None:
    """Builds Twinrail unless told where it is, and makes sure that the test hosts go when this command is ended."""
    global binaries
    if os.geteuid() != 0:
        sys.exit("making the test hosts needs root")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    if args.binaries:
        binaries = args.binaries.resolve()
    elif subprocess.run(BUILD, cwd=ROOT, check=False).returncode:
        sys.exit("the build failed")


def rust(name: str) -> str:
    """One of cargo's outputs."""
    if not (binaries / name).exists():
        sys.exit(f"{binaries / name} is missing; `{' '.join(BUILD)}` makes it")
    return str(binaries / name)


def untraced() -> str:
    """The `twinrail` command, built with every `tracing` event compiled out."""
    profile = "dev" if binaries.name == "debug" else "release"
    packages = ["-p", "twinrail-cli", "-p", "twinrail", "--features", "tracing/max_level_off"]
    subprocess.run(
        ["cargo", "build", "--profile", profile, *packages, "--target-dir", SCRATCH / "untraced"], cwd=ROOT, check=True
    )
    return str(SCRATCH / "untraced" / {"dev": "debug"}.get(profile, profile) / "twinrail")


def peer(library: str) -> Path:
    """Where `openmpi` or `mpich` is installed."""
    if not (PEERS / library).is_dir():
        sys.exit(f"{PEERS / library} is missing; benches/install fetches it")
    return PEERS / library


@functools.cache
def c(name: str, library: str) -> str:
    """peers/NAME.c, compiled for `openmpi`, `mpich`, or the standard `abi` that Twinrail's C library has."""
    home = peer("mpich" if library == "abi" else library)
    linking = ["-DMPI_ABI", "-lmpi_abi"] if library == "abi" else ["-lmpi", f"-Wl,-rpath,{home}/lib"]
    source, output = ROOT / "benches/peers" / f"{name}.c", SCRATCH / f"{name}-{library}"
    subprocess.run(
        ["cc", "-O3", source, "-o", output, f"-I{home}/include", f"-L{home}/lib", *linking, "-lm"], check=True
    )
    return str(output)
