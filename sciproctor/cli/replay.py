"""`sciproctor replay`"""

from typing import Annotated

import typer

from sciproctor.cli.options import JsonOption, RunArgument, SandboxOption


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    folder: RunArgument,
    plain: Annotated[
        bool, typer.Option("--plain", help="Print the whole transcript as plain lines.")
    ] = False,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Run the recorded replies in a fresh sandbox, and compare.")
    ] = False,
    sandbox: SandboxOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Step through, play or search a run's transcript."""
    from sciproctor.core.errors import InputError
    from sciproctor.record.folder import RunFolder
    from sciproctor.views.monitor import plain as lines

    if not rerun and (as_json or sandbox != "auto"):
        raise InputError("--sandbox and --json go with --rerun; `sciproctor export --format atif` gives JSON")
    run = RunFolder.open(folder)
    if rerun:
        from sciproctor.cli.rerunning import rerun_and_show

        rerun_and_show(run, sandbox, as_json)
    elif plain or not lines.has_screen():
        lines.print_run(run)
    else:
        from sciproctor.views.monitor.app import Monitor

        Monitor.replaying(run).show()
