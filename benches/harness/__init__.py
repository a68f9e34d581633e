"""What the benchmark commands share: the test hosts, the contenders, running them in turn, and reporting."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "bench"
CORES = sorted(os.sched_getaffinity(0))
KIB, MIB = 1 << 10, 1 << 20
