"""The targets that Twinrail is held to, in sections, and how each is measured."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import MIB, programs, testbed
from .contenders import PEERS, Contender, Job, Twinrail, rivals
from .running import PATIENCE, Bench, Failed, Figure, Rounds, benches, interleave, lead
from .testbed import Network

OURS, TASKS = Twinrail(), Twinrail(tasks=True)
HOSTS, HOST, TWO_RAILS = Job("hosts", 2), Job("host", 2), Job("hosts", 2, "rail0,rail1")
RELIABLE_UDP = [PEERS["mpich-udp"]]
STREAM, BULK = f"stream {MIB}", f"bandwidth {MIB}"

#: The time for each figure, and how many are taken.
seconds, rounds = 0.25, 3


@dataclass
class Row:
    what: str
    detail: str
    result: str
    target: str
    met: bool


def at_least(what: str, value: float, target: float, detail: str = "") -> Row:
    return Row(what, detail, f"{value:.2f}", f"≥ {target:g}", value >= target)


def under(what: str, value: float, target: float, unit: str, detail: str = "") -> Row:
    return Row(what, detail, f"{value:.3g} {unit}", f"< {target:g} {unit}", value < target)


def ahead(what: str, figures: Rounds, target: float) -> Row:
    """The first contender's lead over the best of the others."""
    ours, *others = figures
    if not (result := lead(figures, ours, others)):
        return Row(what, "every rival failed" if figures[ours] else "Twinrail failed", "", f"≥ {target:g}", False)
    return at_least(what, result.ratio, target, f"{result.ours}; {result.rival} {result.theirs}")


def leads(
    job: Job, targets: dict[str, float], ours=OURS, against: list[Contender] | None = None, note=""
) -> Iterator[Row]:
    with benches([ours, *(against or rivals(job))], job) as runners:
        for workload, target in targets.items():
            yield ahead(f"`{workload}`{note}", interleave(runners, workload, seconds, rounds), target)


def median(measure: Callable[[], float]) -> float:
    return statistics.median_low(measure() for _ in range(rounds))


def hosts() -> Iterator[Row]:
    """Between two hosts: the lead over the best peer"""
    with Network().up():
        small = {"latency 8": 1.3, "tail 8": 1, "rate 8": 20, "match 10000": 10, "allreduce 8": 1.5}
        yield from leads(HOSTS, {**small, BULK: 0.9, f"overlap {16 * MIB}": 4, f"allreduce {4 * MIB}": 1})
        yield from leads(HOSTS, {BULK: 8}, against=RELIABLE_UDP, note=", against reliable UDP")


def loss() -> Iterator[Row]:
    """Losing 1% of the packets, with offloads off"""
    with Network(faults=("offload off", "loss 10")).up():
        with benches([OURS, *rivals(HOSTS)], HOSTS) as runners:
            yield ahead("`latency 8`, lead", interleave(runners, "latency 8", 2 * seconds, rounds), 100)
            figures = interleave(runners, STREAM, 2 * seconds, rounds)
        yield ahead(f"`{STREAM}`, lead", figures, 1.2)
        stalls = {name: [Figure(each.stall, "ms") for each in own] for name, own in figures.items()}
        yield ahead("Its longest stall, times shorter", stalls, 5)
        yield from leads(HOSTS, {"latency 8": 2}, against=RELIABLE_UDP, note=", lead over reliable UDP")
    with Network(faults=("offload off", "loss 50", "corrupt 10")).up(), benches([OURS], HOSTS) as [bench]:
        figure = bench.measure(STREAM, 4 * seconds)
        yield Row(f"`{STREAM}` with 5% lost and 1% corrupted", str(figure), "0 bad", "0 bad", True)


def cut_and_heal(bench: Bench, rail: str, workload: str) -> float:
    """The longest stall in milliseconds, when `rail` is cut in the middle of a run."""
    bench.measure(workload, 0.2)
    bench.ask(workload, 0.8)
    time.sleep(0.4)
    testbed.do("cut", rail)
    try:
        figure = bench.answer()
    finally:
        testbed.do("heal")
    return figure.value if figure.stall is None else figure.stall


def comeback(bench: Bench, rail: str) -> float:
    """The seconds from healing a rail until another megabyte has left by it."""
    bench.measure(STREAM, 0.1)
    testbed.do("cut", rail)
    bench.ask(STREAM, 3)
    time.sleep(1)
    process = bench.running.process.pid
    healed = time.monotonic()
    testbed.do("heal")
    before = testbed.bytes_sent(process, rail)
    while testbed.bytes_sent(process, rail) < before + MIB and time.monotonic() < healed + 2.5:
        time.sleep(0.01)
    took = time.monotonic() - healed
    bench.answer()
    return took


def rails() -> Iterator[Row]:
    """Two rails"""
    with Network().up():
        for rail in ("rail0", "rail1"):
            for workload in (STREAM, "stall 8"):
                with benches([OURS], TWO_RAILS) as [bench]:
                    yield under(
                        f"{rail} cut during `{workload}`: longest stall", cut_and_heal(bench, rail, workload), 100, "ms"
                    )
            with benches([OURS], TWO_RAILS) as [bench]:
                yield under(f"{rail} healed: back in use after", comeback(bench, rail), 2, "s")
        one_rail = Twinrail("on one rail", settings=("RAILS=rail0",))
        yield from leads(TWO_RAILS, {"latency 8": 0.9}, against=[one_rail], note=", speed relative to one rail")
        for first, second, target in [("2gbit", "2gbit", 0.95), ("2gbit", "500mbit", 2.2), ("500mbit", "2gbit", 2.2)]:
            testbed.do("rate", "rail0", first)
            testbed.do("rate", "rail1", second)
            striping = [PEERS["ompi-tcp"], PEERS["ucx-tcp"]]
            yield from leads(TWO_RAILS, {STREAM: target}, against=striping, note=f" on {first} and {second}, lead")


def host() -> Iterator[Row]:
    """On one host: the lead over the best peer"""
    with Network().up():
        level = dict.fromkeys(["latency 8", "tail 8", "rate 8", "latency 4096", "match 10000"], 1.0)
        yield from leads(HOST, {**level, BULK: 1.4, f"latency {MIB}": 1.4, f"allreduce {4 * MIB}": 1.3})
        for ranks, targets in [
            (16, {"allreduce 8": (1.2, 5)}),
            (64, {"allreduce 8": (None, 5), "alltoall 1024": (1.2, 2)}),
        ]:
            job = Job("host", ranks)
            with benches([OURS, TASKS, *rivals(job)], job) as runners:
                for workload, wanted in targets.items():
                    figures = interleave(runners, workload, seconds, rounds)
                    theirs = {peer.name: figures[peer.name] for peer in rivals(job)}
                    for ours, kind, target in zip((OURS, TASKS), ("processes", "tasks"), wanted):
                        if target:
                            yield ahead(
                                f"`{workload}`, {ranks} {kind}", {ours.name: figures[ours.name]} | theirs, target
                            )


def lifetime(command: list[str]) -> tuple[float, float]:
    """The seconds that a command takes, and the peak megabytes of its largest process."""
    started = time.monotonic()
    process = subprocess.Popen(["timeout", "-k", "2", str(3 * PATIENCE), *command], stdin=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise Failed(f"{' '.join(command)} failed")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def scale() -> Iterator[Row]:
    """Starting, one all-reduce, and finishing"""
    runs = {
        ranks: sorted(lifetime(["env", f"TWINRAIL_RANKS={ranks}", programs.rust("start")]) for _ in range(rounds))[
            rounds // 2
        ]
        for ranks in (1000, 10_000)
    }
    yield under("10,000 tasks", runs[10_000][0], 2, "s")
    yield under("Their memory", runs[10_000][1], 400, "MB")
    yield under(
        "Their time over that of 1,000", runs[10_000][0] / runs[1000][0], 15, "×", f"1,000 take {runs[1000][0]:.3f} s"
    )
    with Network().up():
        job, figures = Job("host", 64), {"twinrail": [], "ompi-sm": []}
        for contender in [OURS, PEERS["ompi-sm"]] * rounds:
            figures[contender.name].append(Figure(lifetime(contender.command(job, "start", []))[0], "s"))
        yield ahead("64 processes, lead over Open MPI", figures, 4)


def idle_share(job: Job) -> float:
    """The percentage of a core that the busiest process uses while its rank waits."""

    def used() -> dict[int, int]:
        threads = {pid: Path(f"/proc/{pid}/task").glob("*/schedstat") for pid in testbed.pids()}
        return {pid: sum(int(file.read_text().split()[0]) for file in files) for pid, files in threads.items()}

    with benches([OURS], job) as [bench]:
        bench.measure("latency 8", 0.05)
        time.sleep(0.2)
        started, before = time.monotonic_ns(), used()
        time.sleep(8 * seconds)
        return 100 * max(now - before[pid] for pid, now in used().items()) / (time.monotonic_ns() - started)


def costs() -> Iterator[Row]:
    """What features cost: speed relative to doing without"""
    with Network().up():
        sealed = Twinrail("encrypted", settings=("ENCRYPTION=always",))
        yield from leads(HOSTS, {BULK: 0.8}, sealed, [OURS], ", encrypted")
        strided, packed = (Twinrail(way, way=way) for way in ("strided", "packed"))
        for job, where in [(HOSTS, "two hosts"), (HOST, "one host")]:
            yield from leads(job, {BULK: 1}, strided, [packed], f", strided against packed by hand, {where}")
            yield under(f"An idle rank, {where}", idle_share(job), 1, "% of a core")


def summarising(trace: Path, messages: int) -> Row:
    """Traces about that many messages, and times `twinrail trace` on them."""
    with benches([Twinrail("recording", settings=(f"TRACE={trace}",))], HOSTS) as [bench]:
        each = bench.measure("latency 8", 0.1).value / 1e6
        bench.measure("latency 8", min(messages * each / 1.2, PATIENCE))
        bench.stop(3 * PATIENCE)
    started = time.monotonic()
    summary = subprocess.run([programs.rust("twinrail"), "trace", trace], check=False, capture_output=True, text=True)
    took = time.monotonic() - started
    if not (found := re.search(r"([\d,]+) messages", summary.stdout)):
        raise Failed(summary.stderr)
    detail = f"{found[1]} messages, in {trace.stat().st_size / 1e6:.0f} MB, take {took:.2f} s"
    return under("Summarising a million messages", took * 1e6 / int(found[1].replace(",", "")), 5, "s", detail)


def tracing() -> Iterator[Row]:
    """Tracing"""
    with Network().up(), tempfile.TemporaryDirectory() as folder:
        without = Twinrail("without `tracing` events", build=programs.untraced())
        yield from leads(HOST, {"latency 8": 0.98}, against=[without], note=", one host: speed with tracing off")
        recording = Twinrail("recording", settings=(f"TRACE={folder}/latency.json",))
        yield from leads(HOSTS, {"latency 8": 0.87}, recording, [OURS], ", two hosts: speed while recording")
        yield summarising(Path(folder, "million.json"), 1_000_000)


def c_library() -> Iterator[Row]:
    """The C library: its speed relative to `twinrail bench`"""
    cases = ["latency 8", "tail 8", BULK, "rate 8", "match 10000", "allreduce 8", f"allreduce {4 * MIB}"]
    cases += ["alltoall 1024", f"bcast {MIB}", f"overlap {16 * MIB}", STREAM]
    with Network().up():
        for job, where in [(HOSTS, "two hosts"), (HOST, "one host")]:
            yield from leads(job, dict.fromkeys(cases, 0.9), Twinrail("from C", c=True), [OURS], f", {where}")


SECTIONS = {section.__name__: section for section in (hosts, loss, rails, host, scale, costs, tracing, c_library)}
