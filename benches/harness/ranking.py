"""The sweep's results: the file that keeps them, and what they add up to."""

import itertools
import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from . import page
from .running import Figure, Lead, Rounds, lead

PLACES = {"hosts": "Two hosts", "host": "One host", "tasks": "Tasks"}
#: The least lead that a cell should have, and the least geometric means.
FLOOR, MEANS = 0.9, {"hosts": 1.5, "host": 1.2}
#: A cliff is a loss of this much speed between two sizes that are within a tenth of each other.
CLIFF = 1.4


@dataclass
class Cell:
    name: str
    #: The contender that the cell is about. The others in `figures` are the peers.
    ours: str
    figures: Rounds
    commit: str

    def __post_init__(self) -> None:
        self.topic, self.place, ranks, self.case, n, *_ = self.name.split()
        self.ranks, self.n = int(ranks), int(n)
        self.lead: Lead | None = lead(self.figures, self.ours, self.figures.keys() - {self.ours})

    def median(self, contender: str) -> Figure | None:
        rounds = sorted(self.figures[contender], key=lambda figure: figure.speed)
        return rounds[(len(rounds) - 1) // 2] if rounds else None

    def row(self) -> tuple[object, ...]:
        if not self.lead:
            return f"`{self.name}`", "failed" if not self.figures[self.ours] else "every peer failed", "", "", ""
        return f"`{self.name}`", f"{self.lead.ratio:.2f}", self.lead.ours, self.lead.theirs, self.lead.rival


def save(cell: Cell, path: Path) -> None:
    with path.open("a") as file:
        file.write(json.dumps(asdict(cell)) + "\n")


def load(path: Path) -> dict[str, Cell]:
    """The latest result for each cell."""
    cells = {}
    for record in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        record["figures"] = {name: [Figure(**each) for each in rounds] for name, rounds in record["figures"].items()}
        cells[record["name"]] = Cell(**record)
    return cells


def ranked(cells: list[Cell]) -> list[Cell]:
    """Failures first, then the smallest lead."""
    return sorted(cells, key=lambda cell: cell.lead.ratio if cell.lead else 0)


def listing(cells: list[Cell]) -> str:
    return page.table(["Cell", "Lead", "Twinrail", "Best peer", "Which"], (cell.row() for cell in cells))


def mean(cells: list[Cell]) -> str:
    leads = [cell.lead.ratio for cell in cells if cell.lead]
    return f"{statistics.geometric_mean(leads):.2f} ({len(leads)})" if leads else ""


def means(cells: list[Cell]) -> str:
    topics = {topic: [cell for cell in cells if cell.topic == topic] for topic in dict.fromkeys(c.topic for c in cells)}
    rows = [
        [title, *(mean([cell for cell in some if cell.place == place]) for place in PLACES)]
        for title, some in [*((f"`{topic}`", some) for topic, some in topics.items()), ("**All**", cells)]
    ]
    return page.table(["Geometric mean lead (cells)", *PLACES.values()], [*rows, ["Target", *MEANS.values(), ""]])


def cliffs(cells: list[Cell]) -> list[str]:
    """Where Twinrail's own speed jumps between neighbouring sizes."""
    curves: dict[str, list[Cell]] = {}
    for cell in sorted((cell for cell in cells if cell.lead), key=lambda cell: cell.n):
        curves.setdefault(cell.name.replace(f" {cell.case} {cell.n}", f" {cell.case} N"), []).append(cell)
    found = []
    for before, after in itertools.chain.from_iterable(map(itertools.pairwise, curves.values())):
        first, second = before.median(before.ours), after.median(after.ours)
        change = max(first.speed / second.speed, second.speed / first.speed)
        # The machine's own speed drifts, so the lead must have jumped too.
        jump = max(before.lead.ratio / after.lead.ratio, after.lead.ratio / before.lead.ratio)
        if after.n <= before.n * 1.1 and min(change, jump) >= CLIFF:
            found.append(f"- `{before.name}` gives {first}, and {after.n:,} bytes give {second}.")
    return found


def summary(cells: list[Cell], worst: int) -> str:
    behind = [cell for cell in ranked(cells) if not cell.lead or cell.lead.ratio < 1]
    low = sum(not cell.lead or cell.lead.ratio < FLOOR for cell in cells)
    parts = [
        means(cells),
        f"Of {len(cells):,} cells, Twinrail is behind the best peer in {len(behind)}, and under {FLOOR} in {low}.",
        listing(behind[:worst]) if behind else "",
        "\n".join(["Cliffs:\n", *found])
        if (found := cliffs(cells))
        else "There is no cliff between neighbouring sizes.",
        f"Commits: {', '.join(dict.fromkeys(cell.commit for cell in cells))}.",
    ]
    return "\n\n".join(filter(None, parts))
