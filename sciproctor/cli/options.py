"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.", show_default=False)]
TaskOption = Annotated[str, typer.Option("--task", metavar="NAME", help="The exam.")]
DataOption = Annotated[
    str | None,
    typer.Option("--data", metavar="D", help="observed (the default), twin, twin:SEED or a dataset folder."),
]
SandboxOption = Annotated[
    str, typer.Option("--sandbox", metavar="NAME", help="auto, docker, bubblewrap, apptainer or local.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
NoGradeOption = Annotated[bool, typer.Option("--no-grade", help="Leave the grading for `sciproctor grade`.")]
