"""`sciproctor resume`"""

from typing import Annotated

import typer

from sciproctor.cli.options import JsonOption, NoGradeOption, RunArgument


def register(app: typer.Typer) -> None:
    app.command()(resume)


def resume(
    folder: RunArgument,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="A new limit on the whole cost.")
    ] = None,
    api_base: Annotated[str | None, typer.Option(metavar="URL", help="The provider's new address.")] = None,
    no_grade: NoGradeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Go on with a run that was stopped or died."""
    from sciproctor.cli.driving import drive_and_show
    from sciproctor.phases.launch import plan_resume
    from sciproctor.record.folder import RunFolder

    run = RunFolder.open(folder)
    given = {"max_cost": max_cost, "api_base": api_base}
    changes = {name: value for name, value in given.items() if value is not None}
    drive_and_show(run, plan_resume(run, changes), changes, grade=not no_grade, as_json=as_json)
