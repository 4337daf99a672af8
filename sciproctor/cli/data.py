"""`sciproctor data`: fetching datasets and seeing which are here."""

from typing import Annotated

import typer

from sciproctor.cli.options import DataOption, JsonOption, TaskOption


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Fetch and list datasets.", no_args_is_help=True, rich_markup_mode=None)
    group.command("fetch")(fetch)
    group.command("list")(list_datasets)
    app.add_typer(group, name="data")


def fetch(
    data: DataOption = None,
    task: TaskOption = "enso",
    references_only: Annotated[
        bool, typer.Option("--references-only", help="Skip the large fields. Runs then get stand-ins.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Download or build a dataset and check it. A fetch that was stopped goes on from where it was."""
    from sciproctor.cli.output import console, print_json
    from sciproctor.core.text import printable
    from sciproctor.tasks.lookup import load_task

    dataset = load_task(task, data).fetch(references_only=references_only)
    if as_json:
        print_json(dataset.model_dump(mode="json"))
        return
    verdict = "can" if dataset.comparable else "cannot"
    headline = f"{dataset.name} is ready. Runs on it {verdict} be compared with the published scores."
    console().print(printable("\n".join([headline, *dataset.notes])), soft_wrap=True)


def list_datasets(task: TaskOption = "enso", as_json: JsonOption = False) -> None:
    """Show the named datasets and whether each is ready. Nothing is downloaded."""
    from rich.table import Table

    from sciproctor.cli.output import console, print_json
    from sciproctor.core.text import printable
    from sciproctor.tasks.lookup import task_class

    datasets = task_class(task).datasets()
    if as_json:
        print_json([{**vars(dataset), "path": dataset.path and str(dataset.path)} for dataset in datasets])
        return
    table = Table("Dataset", "State", "What it is", box=None, pad_edge=False)
    for dataset in datasets:
        table.add_row(dataset.name, dataset.state, dataset.description)
    console().print(table)
    for dataset in datasets:
        if dataset.path:
            console().print(printable(f"\n{dataset.name} is kept in {dataset.path}"), soft_wrap=True)
