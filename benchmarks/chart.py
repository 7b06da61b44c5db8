"""The catalogue's cells as one picture."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

_COLOURS = {"float32": "#1f6fb4", "float16": "#d9730d", "bfloat16": "#2a9d5c"}
_TICKS = (0.5, 1, 2, 5, 10, 20, 50)


def draw_chart(cells: list[dict[str, Any]], path: Path) -> None:
    """Each dtype's ratios in ascending order, so that the cells which we lose are the stretch below 1."""
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for dtype, colour in _COLOURS.items():
        if ratios := sorted(cell["ratio"] for cell in cells if cell["name"].endswith(f" {dtype}")):
            shares = [100 * (rank + 0.5) / len(ratios) for rank in range(len(ratios))]
            axes.plot(shares, ratios, color=colour, label=f"{dtype}, {len(ratios)} cells")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(
        xlim=(0, 100),
        yscale="log",
        xlabel="Cells, from our worst to our best (%)",
        ylabel="Times as fast as torch eager",
    )
    axes.set_yticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    axes.minorticks_off()
    axes.grid(color="0.9")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cannery"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
