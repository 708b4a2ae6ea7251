"""Run the README's example, and draw its picture: ``python docs/draw_example.py``."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from censusdp.core.figures import SMALL, new_figure, save_figure

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "images" / "new-shoreham.png"
GROUPS = {"total": "Everyone", "latino": "Hispanic", "nh_black": "Black alone, not Hispanic"}


def readme_example():
    """The names that the README's Python example defines."""
    text, names = (ROOT / "README.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1], names)
    return names


def draw_group(axes, title, true, noisy):
    """How many runs gave each count, with the true one marked."""
    values, runs = np.unique(noisy, return_counts=True)
    axes.bar(values, runs, width=0.8, color=np.where(values == true, "#d95f02", "#7ea6c9"))
    off = max(abs(values - true)) / true
    spread = f"{values[0]:,} to {values[-1]:,}, up to {off:.{1 if off < 0.1 else 0}%} off"
    axes.set_title(f"{title}\n{spread}", fontsize=SMALL + 1)
    mark = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center", "color": "#b04a00"}
    axes.annotate(f"true: {true:,}", (true, runs.max()), fontsize=SMALL, **mark)
    axes.vlines(true, 0, runs.max(), color="#d95f02", linewidth=0.8)
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=5, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=3, steps=[1, 5, 10])
    axes.margins(y=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=SMALL)


def draw(island, truth, runs):
    figure = new_figure(7.6, 2.3)
    panels = figure.subplots(1, len(GROUPS), sharey=True)
    for axes, (group, title) in zip(panels, GROUPS.items(), strict=True):
        draw_group(axes, title, island(truth, group), [island(run, group) for run in runs])
    panels[0].set_ylabel("Runs", fontsize=SMALL)
    label = f"People in New Shoreham, Rhode Island, in {len(runs)} runs of TopDown"
    figure.supxlabel(f"{label} on the 2010 census", fontsize=SMALL)
    return figure


if __name__ == "__main__":
    example = readme_example()
    save_figure(draw(example["island"], example["truth"], example["runs"]), PICTURE)
    Image.open(PICTURE).convert("RGB").quantize(32).save(PICTURE, optimize=True)
