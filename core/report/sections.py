"""The parts of a run's page, in the order in which a reader needs them."""

from collections.abc import Iterable, Iterator

from ..runs.held_out import HeldOut
from ..runs.read import Run
from . import answer, feature_plots, tables
from .blocks import Block, Text
from .image_plots import brain_maps, weight_images
from .methods import methods
from .performance_plots import performance_plots
from .rule import scoring_rule
from .run_plots import fold_scores, training_plots
from .sizes import size_plot
from .survival import survival_blocks
from .terms import BRIER

MOST_ROWS = 200  # of a table


def run_sections(held: HeldOut) -> dict[str, Iterable[Block]]:
    """The blocks under each heading. Plots are drawn as they are reached."""
    run = held.run
    return {
        "How well it predicts": _performance(held),
        "The panel": _panel(run),
        "The scoring rule": scoring_rule(run),
        "Methods, for a paper": [Text(methods(held))],
        "Beside chance and the baselines": _comparisons(held),
        "Would the same features be picked again?": _agreement(run),
        "How the data were read": map(Text, run.about.notes),
        "Tuning and training": _training(run),
    }


def _paragraphs(*parts: Iterable[str]) -> Iterator[Text]:
    return (Text(text) for text in map(" ".join, parts) if text)


def _performance(held: HeldOut) -> Iterator[Block]:
    yield from survival_blocks(held)
    yield from performance_plots(held)
    yield from tables.summary(held)
    yield from tables.sites(held, MOST_ROWS)
    if held.scores:
        meaning = (
            "A 95% interval (CI) is the range of true values that fit these samples. It is about samples "
            "like these, and does not allow for how another site may differ."
        )
        yield from _paragraphs([meaning], [] if held.run.about.validation else answer.scope(held.run))


def _panel(run: Run) -> Iterator[Block]:
    yield from brain_maps(run)
    yield from weight_images(run)
    yield from tables.clusters(run, 30)
    yield from feature_plots.signed_effects(run)
    yield from size_plot(run)
    yield from feature_plots.distributions(run)
    yield from tables.groups(run, MOST_ROWS)
    yield from tables.features(run, MOST_ROWS)
    yield from feature_plots.environment_effects(run)
    yield from tables.effects(run, MOST_ROWS // 2)


def _comparisons(held: HeldOut) -> Iterator[Block]:
    run = held.run
    if not run.about.folds:
        return
    chance = [*answer.quality(run), *(answer.scope(run) if run.about.validation else ())]
    verdicts = list(answer.verdicts(run))
    if run.about.classes and any("Brier" in sentence for sentence in verdicts):
        verdicts.append(BRIER)
    if held.scores:
        verdicts.append(
            "These tests are cautious by design, so their intervals may be wider than those of the tables."
        )
    yield from _paragraphs(chance, verdicts, answer.worst(run))
    yield from tables.gains(held)
    if not run.about.validation:
        yield from fold_scores(run)
        yield from tables.held_out(run)


def _agreement(run: Run) -> Iterator[Block]:
    if not run.about.validation:
        yield from _paragraphs(answer.agreement(run), answer.tests(run))
        yield from feature_plots.selection_rates(run)
        yield from tables.supports(run)


def _training(run: Run) -> Iterator[Block]:
    yield from training_plots(run)
    yield from tables.layers(run)
