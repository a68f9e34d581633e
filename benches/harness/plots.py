"""The sweep's curves, as SVG."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from . import page
from .cells import COLLECTIVES, RANKS
from .ranking import FLOOR, PLACES, Cell

matplotlib.rcParams |= {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
COLOURS = {"hosts": "#c0392b", "host": "#2166ac", "tasks": "#1b7837"}
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def curves(figure: Figure, cells: list[Cell]) -> None:
    """Latency and bandwidth by size, for every contender."""
    figure.set_size_inches(10, 7)
    for row, places in zip(figure.subplots(2, 2), (["hosts"], ["host", "tasks"])):
        for axes, case, unit in zip(row, ("latency", "bandwidth"), ("µs", "MB/s")):
            for place in places:
                curve = sorted(
                    (c for c in cells if (c.topic, c.place, c.case) == ("sizes", place, case)), key=lambda c: c.n
                )
                for name in curve[0].figures if curve else []:
                    style = {"color": COLOURS[place], "linewidth": 2.2, "zorder": 3} if name == curve[0].ours else {}
                    points = [(cell.n, median.value) for cell in curve if (median := cell.median(name))]
                    if points and (style or place != "tasks"):
                        grey = {
                            "color": "0.4",
                            "linewidth": 1,
                            "linestyle": ["-", "--", ":", "-."][len(axes.lines) % 4],
                        }
                        axes.plot(*zip(*points), label=name, **(style or grey))
            axes.set_xscale("symlog", base=2, linthresh=1)
            axes.set_xticks(ticks := [0, 8, *(1 << bits for bits in range(6, 27, 4))], map(page.size, ticks))
            axes.set(title=f"{PLACES[places[0]]}: {case}", ylabel=unit, xlim=(0, 2 * ticks[-1]))
            if axes.lines:
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter(PLAIN)
                axes.legend()


def leads(axes: Axes, rows: dict[str, list[Cell]]) -> None:
    """A row of dots for each name: one for each of its cells, at that cell's lead."""
    for offset, place in enumerate(PLACES, start=-1):
        points = [
            (cell.lead.ratio, row + offset / 4)
            for row, cells in enumerate(rows.values())
            for cell in cells
            if cell.lead and cell.place == place
        ]
        if points:
            axes.plot(*zip(*points), "o", color=COLOURS[place], markersize=3.5, alpha=0.6, label=PLACES[place])
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(FLOOR, color="black", linewidth=0.6, linestyle=":")
    axes.set(xscale="log", xlabel="lead over the best peer", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=PLAIN, minor_formatter=NullFormatter())
    axes.set_yticks(range(len(rows)), rows)


def collectives(figure: Figure, cells: list[Cell]) -> None:
    """The lead in each collective, at each number of ranks."""
    figure.set_size_inches(12, 6)
    for axes, ranks in zip(figure.subplots(1, len(RANKS), sharey=True), RANKS):
        some = [cell for cell in cells if (cell.topic, cell.ranks) == ("collectives", ranks)]
        leads(axes, {case: [cell for cell in some if cell.case == case] for case in ["barrier", *COLLECTIVES]})
        axes.set_title(f"{ranks} ranks")
    legend(figure)


def conditions(figure: Figure, cells: list[Cell]) -> None:
    """The lead through each way in, and under each condition."""
    rows: dict[str, list[Cell]] = {}
    for cell in cells:
        detail = cell.case if cell.topic == "programs" else cell.name.split()[-1]
        named = cell.topic in ("ways", "entries", "kernel", "programs")
        rows.setdefault(f"{cell.topic}: {detail}" if named else cell.topic, []).append(cell)
    figure.set_size_inches(10, 1.5 + len(rows) / 3)
    leads(figure.subplots(), dict(sorted(rows.items())))
    legend(figure)


def legend(figure: Figure) -> None:
    handles = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(PLACES), frameon=False)


def draw(cells: list[Cell], folder: Path) -> Iterator[tuple[str, Path]]:
    """Writes every plot, and gives its caption and file."""
    folder.mkdir(parents=True, exist_ok=True)
    for plot in (curves, conditions, collectives):
        figure = Figure(layout="constrained", facecolor="white")
        plot(figure, cells)
        figure.savefig(path := folder / f"{plot.__name__}.svg", metadata={"Date": None})
        yield plot.__doc__.rstrip("."), path
