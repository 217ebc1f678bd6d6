"""Held-out patients in risk groups: their Kaplan–Meier curves, and the groups' hazard ratios."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Flags
from ..families.survival_curves import kaplan_meier
from ..inference.hazard_ratios import hazard_ratio
from ..inference.intervals import Interval
from ..runs.held_out import HeldOut
from ..runs.read import RISK_GROUPS
from .blocks import Block, Plot, Sheet
from .canvas import COLOURS, NARROW, canvas, finished, short
from .cells import stated
from .wording import wording

GROUP_COLOURS = dict(zip(RISK_GROUPS, (COLOURS[0], "dimgrey", COLOURS[1]), strict=True))


def risk_groups(held: HeldOut) -> dict[str, Flags]:
    """The places among `held.samples` of each risk group that has any. Other outcomes have no such groups."""
    labels = np.array([held.rows[place].get("risk_group", "") for place in held.sample_places])
    return {name: labels == name for name in RISK_GROUPS if name in labels}


def ratio_to_low(held: HeldOut, name: str) -> Interval | None:
    """A risk group's hazard ratio to the low one, with its interval, if it has one."""
    groups = risk_groups(held)
    if name == RISK_GROUPS[0] or not {name, RISK_GROUPS[0]} <= groups.keys():
        return None
    both = groups[name] | groups[RISK_GROUPS[0]]
    return hazard_ratio(held.samples.y[both], groups[name][both], held.samples.units[both])


def survival_blocks(held: HeldOut) -> Iterator[Block]:
    """The plot and the table of the risk groups."""
    if not (groups := risk_groups(held)):
        return
    yield _curves(held, groups)
    rows = []
    for name, own in groups.items():
        y = held.samples.y[own]
        figures = held.run.about.family.summary(y)
        found = ratio_to_low(held, name)
        ratio = stated(found) if found else "reference" if name == RISK_GROUPS[0] else "–"
        rows.append([name, f"{len(y):,}", *figures.values(), ratio])
    meaning = (
        "How many times as often the event happens in this group as in the low one, among those who have not "
        "had it yet. Patients are compared only within their site."
    )
    headings = ["risk", "patients", *figures, "hazard ratio (95% interval)"]
    yield Sheet("Risk groups", headings, rows, terms={"hazard ratio": meaning})


def _curves(held: HeldOut, groups: dict[str, Flags]) -> Plot:
    y, longest = held.samples.y, float(held.samples.y["time"].max())
    figure, (axes, table) = canvas(4.2, 1, 2, width=NARROW, height_ratios=[4.5, 1])
    limits = -0.04 * longest, 1.04 * longest
    axes.set(
        xlim=limits, ylim=(0, 1.03), xlabel=short(wording(held.run).outcome), ylabel="share without the event"
    )
    ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= longest]
    for place, (name, own) in enumerate(groups.items()):
        time, event, colour = y["time"][own], y["event"][own], GROUP_COLOURS[name]
        curve = kaplan_meier(time, event)
        axes.step([0, *curve.times], [1, *curve.values], where="post", color=colour, label=f"{name} risk")
        axes.plot(time[~event], curve.at(time[~event]), "|", color=colour, markersize=4, markeredgewidth=0.6)
        for tick in ticks:
            table.text(
                tick, place, f"{(time >= tick).sum():,}", ha="center", va="center", fontsize=8, color=colour
            )
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(groups))
    table.set(xlim=limits, ylim=(len(groups) - 0.5, -0.5), xticks=[], frame_on=False)
    table.set_yticks(range(len(groups)), list(groups))
    table.tick_params(length=0)
    table.set_title("number at risk", loc="left", fontsize=9)
    caption = (
        "Held-out patients. The cut-points between the groups divide the training patients' risks into "
        "thirds, so these patients played no part in them. A tick marks the end of a follow-up without the "
        "event."
    )
    if held.by_environment:
        caption += " If a site's risks are shifted as a whole, most of its patients fall into one group."
    return finished(figure, "survival", "Kaplan–Meier curves by risk group", caption)
