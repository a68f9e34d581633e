"""Taking figures from contenders in turn.

Each contender is started once and then sleeps on its input, so that the next can be measured a moment later: a
machine's speed drifts, and only neighbouring measurements compare.
"""

import contextlib
import os
import queue
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .contenders import Contender, Job

#: How long a job may take beyond the time that it was asked to spend, in seconds.
PATIENCE = 20


class Failed(Exception):
    """A contender crashed, hung or delivered a bad message."""


@dataclass(frozen=True)
class Figure:
    """What a benchmark printed."""

    value: float
    unit: str
    #: The longest stall in milliseconds, for `stream`.
    stall: float | None = None

    @classmethod
    def parse(cls, line: str) -> "Figure":
        _, _, value, unit, *rest = line.split()
        if rest and rest[4] != "0":
            raise Failed(f"bad messages: {line}")
        return cls(float(value), unit, float(rest[1]) if rest else None)

    @property
    def speed(self) -> float:
        """The value, turned so that more is better. Zero was rounded from less than the last digit printed."""
        value = max(self.value, 0.0005)
        return value if self.unit.endswith("/s") else 1 / value

    def __str__(self) -> str:
        return f"{self.value:,.{0 if self.value >= 100 else 1 if self.value >= 10 else 2}f} {self.unit}".replace(
            "us", "µs"
        )


class Running:
    """A launched job, whose output is read as it comes."""

    def __init__(self, command: list[str]):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A backtrace would push the error itself out of the last lines, which are all that is kept.
        command = ["env", "RUST_BACKTRACE=0", *command]
        self.process = subprocess.Popen(command, **pipes, text=True, errors="replace", start_new_session=True)
        self.lines: queue.Queue[str | None] = queue.Queue()
        self.chatter: deque[str] = deque(maxlen=8)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with self.process.stdout as output:
            for line in output:
                self.lines.put(line.strip())
        self.lines.put(None)

    def expect(self, pattern: str, seconds: float) -> re.Match[str]:
        """The next line that matches, after that much silence at most."""
        try:
            while (line := self.lines.get(timeout=seconds)) is not None:
                if match := re.match(pattern, line):
                    return match
                self.chatter.append(line)
        except queue.Empty:
            raise Failed("\n".join([f"no answer in {seconds:.0f} s", *self.chatter])) from None
        raise Failed("\n".join([f"ended with status {self.process.wait()}", *self.chatter]))

    def end(self, seconds: float) -> int:
        """Waits that long for the job to finish, then ends it. Returns its status."""
        for how in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.process.wait(seconds)
            os.killpg(self.process.pid, how)
            seconds = 3
        return self.process.wait()


class Bench:
    """One contender's benchmark program, waiting for cases. After a failure it is started again."""

    def __init__(self, contender: Contender, job: Job):
        self.contender, self.job = contender, job
        self.running: Running | None = None
        self.inputs: list[int] = []
        self.folder = tempfile.TemporaryDirectory()

    def start(self) -> None:
        # Every rank of the C program reads for itself, because waiting inside the peers would burn a core.
        for rank in range(self.job.ranks):
            path = f"{self.folder.name}/{rank}"
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            os.mkfifo(path)
            self.inputs.append(os.open(path, os.O_RDWR))
        self.running = Running(self.contender.command(self.job, "mpi_bench", ["-"], self.folder.name))
        self.measure("barrier 0 --way owned", 0.002)

    def ask(self, workload: str, seconds: float) -> None:
        """Starts a workload, which is a case, its N and any options."""
        if not self.running:
            self.start()
        case, n, *options = workload.split()
        options += ["--way", self.contender.way] if self.contender.way and "--way" not in options else []
        for pipe in self.inputs if self.contender.c else self.inputs[:1]:
            os.write(pipe, f"{case} {n} {seconds:f} {' '.join(options)}\n".encode())
        self.asked = f"{case} {n} ", 3 * seconds + PATIENCE

    def answer(self) -> Figure:
        try:
            return Figure.parse(self.running.expect(*self.asked).string)
        except Failed:
            self.stop(seconds=0)
            raise

    def measure(self, workload: str, seconds: float) -> Figure:
        self.ask(workload, seconds)
        return self.answer()

    def hang_up(self) -> None:
        while self.inputs:
            os.close(self.inputs.pop())

    def stop(self, seconds: float = 5) -> None:
        self.hang_up()
        if self.running:
            self.running.end(seconds)
        self.running = None


@contextlib.contextmanager
def benches(contenders: Iterable[Contender], job: Job) -> Iterator[list[Bench]]:
    """A bench for each contender, started on first use."""
    started = [Bench(contender, job) for contender in contenders]
    try:
        yield started
    finally:
        for bench in started:
            bench.hang_up()
        for bench in started:
            bench.stop()
            bench.folder.cleanup()


class Program:
    """A whole program, launched anew for each figure. It prints how long its parallel part took."""

    def __init__(self, contender: Contender, job: Job):
        self.contender, self.job = contender, job

    def measure(self, workload: str, _seconds: float) -> Figure:
        program, *arguments = workload.split()
        running = Running(self.contender.command(self.job, program, arguments))
        try:
            took = running.expect(r".*? (?:took|keys in) ([\d.]+)(µs|ms|s)\b", 3 * PATIENCE)
        finally:
            status = running.end(PATIENCE)
        if status:
            raise Failed(f"ended with status {status}")
        return Figure(float(took[1]) * {"µs": 1e-3, "ms": 1, "s": 1e3}[took[2]], "ms")


#: Each contender's figure in each round, by name. One that failed has none.
Rounds = dict[str, list[Figure]]


def interleave(runners: list[Bench | Program], workload: str, seconds: float, rounds: int) -> Rounds:
    """Measures each runner in turn, `rounds` times over, each round starting with another."""
    figures: Rounds = {runner.contender.name: [] for runner in runners}
    left = list(runners)
    for _ in range(rounds):
        for runner in list(left):
            try:
                figures[runner.contender.name].append(runner.measure(workload, seconds))
            except Failed as failure:
                print(f"{runner.contender.name} failed at {runner.job}, {workload}: {failure}", file=sys.stderr)
                figures[runner.contender.name] = []
                left.remove(runner)
        left = left[1:] + left[:1]
    return figures


@dataclass(frozen=True, order=True)
class Lead:
    """Our speed over that of the best rival, in one round: 2 is twice as fast."""

    ratio: float
    round: int
    ours: Figure
    rival: str
    theirs: Figure


def lead(figures: Rounds, name: str, rivals: Iterable[str]) -> Lead | None:
    """The median lead over the rounds, unless we failed or every rival did."""
    rivals = [rival for rival in rivals if figures.get(rival)]
    leads = []
    for index, ours in enumerate(figures[name] if rivals else []):
        best = max(rivals, key=lambda rival: figures[rival][index].speed)
        leads.append(Lead(ours.speed / figures[best][index].speed, index, ours, best, figures[best][index]))
    return statistics.median_low(leads) if leads else None
