"""`sciproctor verify`"""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from sciproctor.cli.options import JsonOption, RunArgument, SandboxOption

if TYPE_CHECKING:
    from sciproctor.verification.verdict import Verdict

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


def register(app: typer.Typer) -> None:
    app.command()(verify)


def verify(
    folder: RunArgument,
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="The seal's digest, as it was published.")
    ] = None,
    regrade: Annotated[
        bool, typer.Option("--regrade", help="Also grade afresh, and compare with the stored scores.")
    ] = False,
    data: Annotated[
        str | None, typer.Option(metavar="D", help="For --regrade: where the run's dataset is now.")
    ] = None,
    sandbox: SandboxOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Check a finished run's seal, freeze and clock, and say how it departs from the paper's protocol."""
    from sciproctor.cli.output import print_json
    from sciproctor.verification.verdict import verify_run

    if digest is not None and not re.fullmatch("[0-9a-f]{64}", digest := digest.strip().lower()):
        raise typer.BadParameter("a digest is 64 hexadecimal digits", param_hint="--digest")
    verdict = verify_run(folder, digest=digest, regrade=regrade, sandbox=sandbox, data=data)
    if as_json:
        print_json(verdict.model_dump(mode="json"))
    else:
        _show(verdict)
    raise typer.Exit(0 if verdict.passed else 1)


def _show(verdict: "Verdict") -> None:
    from rich.text import Text

    from sciproctor.cli.output import console
    from sciproctor.core.text import one_line

    lines = []
    for check in verdict.checks:
        status = (f"{check.status:9}", _STYLES[check.status])
        lines.append(Text.assemble(status, f"{check.name:13}{check.detail}".rstrip()))
        lines += [Text(" " * 11 + one_line(problem, 2000)) for problem in check.problems]
    if verdict.departures:
        lines.append(Text("\nDepartures from the paper's protocol", "bold"))
        lines += [Text(f"- {one_line(departure, 2000)}") for departure in verdict.departures]
    elif verdict.passed:
        lines.append(Text("\nIts data, limits and machine are those of the paper's protocol."))
    if verdict.passed:
        lines.append(Text(f"\nDigest to publish: {verdict.digest}"))
    console().print(Text("\n").join(lines), soft_wrap=True)
