"""Writing results as Markdown, into their marked sections of the performance page."""

import functools
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import CORES, KIB, MIB, ROOT, contenders, programs

PAGE = Path("docs/performance.md")


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [head, ["---"] * len(head), *rows])


def size(n: int) -> str:
    """A number of bytes, exactly."""
    return next(
        (f"{n // unit} {name}" for unit, name in [(MIB, "MiB"), (KIB, "KiB")] if n and n % unit == 0), f"{n:,} B"
    )


@functools.cache
def commit() -> str:
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, check=False, capture_output=True, text=True
    )
    return described.stdout.strip() or "unknown"


def machine() -> str:
    """What the figures were measured on."""
    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = int(re.search(r"MemTotal:\s*(\d+)", Path("/proc/meminfo").read_text())[1]) * KIB
    packages = sorted({path.stem.rsplit("-", 1)[0] for path in programs.PEERS.glob("*/conda-meta/*.json")})
    peers = [package for package in packages if re.match(r"(openmpi|mpich|ucx|libfabric)-\d", package)]
    rows = [
        ("Processor", f"{processor[1] if processor else platform.machine()}, {len(CORES)} cores"),
        ("Memory", f"{memory / 2**30:.0f} GiB"),
        ("Kernel", f"Linux {platform.release().split('-')[0]}"),
        ("`net.core.rmem_max`", size(int(Path("/proc/sys/net/core/rmem_max").read_text()))),
        ("Peers", ", ".join(" ".join(package.rsplit("-", 1)) for package in peers)),
    ]
    return table(["Part", "Measured with"], rows)


def show(section: str, text: str, publish: bool) -> None:
    """Prints a result, and if asked, puts it between `<!-- section -->` and `<!-- /section -->` on the page."""
    conditions = [f"the `{programs.binaries.name}` build", *(f"`{each}`" for each in contenders.overrides())]
    text += f"\n\nMeasured with {', '.join(conditions)}."
    print(text)
    if publish:
        page = (ROOT / PAGE).read_text()
        for name, contents in [(section, text), ("machine", machine())]:
            before, rest = page.split(f"<!-- {name} -->\n")
            page = f"{before}<!-- {name} -->\n{contents}\n{rest[rest.index(f'<!-- /{name} -->') :]}"
        (ROOT / PAGE).write_text(page)
