"""A simplification in the terminal."""

from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.text import Text

from sciproctor.core.text import printable
from sciproctor.record.results import Reduction, Simplification
from sciproctor.views.scores import render_result


def render_simplification(found: Simplification, weights: Mapping[str, float]) -> RenderableType:
    """The scores side by side, how each reduction fared, and the verdict. `weights` is `Task.scores`."""
    reductions = {each.family.replace("+", " + "): each for each in found.reductions}  # so that it wraps
    verdict = Text.assemble(
        (printable(f"Verdict: {found.family or 'none'}. "), "bold"), printable(found.explanation)
    )
    return Group(
        render_result(found.original, weights, reductions, "original"),
        *(line for reduction in found.reductions for line in _screening(reduction)),
        Text(),
        verdict,
    )


def _screening(reduction: Reduction) -> list[Text]:
    outcome = ("qualifies", "green") if reduction.qualifies else ("does not qualify", "yellow")
    return [
        Text(),
        Text.assemble(printable(f"{reduction.family} "), outcome),
        *(Text(printable(f"  {shortfall}")) for shortfall in reduction.shortfalls),
        Text(printable(f"  Equations: {reduction.path}/model_card.md"), style="dim", overflow="fold"),
    ]
