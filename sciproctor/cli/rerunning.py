"""`sciproctor replay --rerun`"""

import asyncio

import typer
from rich.text import Text

from sciproctor.cli.output import console, print_json
from sciproctor.core.text import printable
from sciproctor.phases.rerun import TurnComparison, rerun
from sciproctor.record.folder import RunFolder


def rerun_and_show(run: RunFolder, sandbox: str, as_json: bool) -> None:
    out = console(stderr=as_json)
    turns: list[TurnComparison] = []

    def show(turn: TurnComparison) -> None:
        turns.append(turn)
        verdict = (printable("; ".join(turn.differences)), "red") if turn.differences else ("same", "green")
        out.print(Text.assemble(f"Turn {turn.turn} ({turn.phase}): ", verdict), soft_wrap=True)

    asyncio.run(rerun(run, sandbox, show))
    first = next((turn for turn in turns if turn.differences), None)
    if as_json:
        documents = [turn.model_dump() for turn in turns]
        print_json({"identical": not first, "first_difference": first and first.turn, "turns": documents})
    elif first is None:
        out.print(f"All {len(turns)} turns end as they did in the record.")
    else:
        out.print(
            f"The first difference arose in turn {first.turn}. Background jobs and chance can cause one."
        )
        earlier = [turn for turn in turns if turn.turn <= first.turn and turn.first_changed_output]
        if earlier:
            clue = f"In turn {earlier[-1].turn}, {earlier[-1].first_changed_output}."
            out.print(printable(clue), soft_wrap=True)
    if first:
        raise typer.Exit(1)
