"""`sciproctor agents`: list the agents, or prove one's adapter."""

from typing import TYPE_CHECKING, Annotated

import typer

from sciproctor.cli.options import JsonOption, SandboxOption

if TYPE_CHECKING:
    from sciproctor.core.agent import AgentSettings
    from sciproctor.sandbox.base import Sandbox
    from sciproctor.scaffolds.check import Finding

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


def register(app: typer.Typer) -> None:
    group = typer.Typer(rich_markup_mode=None)
    group.callback(invoke_without_command=True)(list_agents)
    group.command()(check)
    app.add_typer(group, name="agents")


def list_agents(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the agents that --agent can name, or check one."""
    if context.invoked_subcommand:
        return
    from rich.table import Table

    from sciproctor.cli.output import console, print_json
    from sciproctor.core.text import one_line
    from sciproctor.scaffolds.agents import agent_names

    rows = [_describe(name) for name in agent_names()]
    if as_json:
        print_json({"agents": rows})
        return
    table = Table("Agent", "Version", "Description", box=None, pad_edge=False)
    for row in rows:
        about = row["error"] or row["description"] or ""
        table.add_row(row["name"], row["version"], one_line(about, 300), style="red" if row["error"] else "")
    console().print(table)


def _describe(name: str) -> dict[str, str | None]:
    from sciproctor.core.errors import InputError
    from sciproctor.scaffolds.agents import define_agent

    try:
        agent = define_agent(name)
    except InputError as error:  # one broken plugin must not hide the rest
        return {"name": name, "version": None, "description": None, "error": str(error)}
    version = agent.options.get("version")
    return {"name": name, "version": version, "description": agent.description, "error": None}


def check(
    name: Annotated[str, typer.Argument(metavar="NAME|FILE", help="An agent's name or its TOML file.")],
    version: Annotated[
        str | None, typer.Option("--agent-version", metavar="V", help="Another version of its program.")
    ] = None,
    sandbox: SandboxOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Prove that an agent works here, for free, against a scripted model."""
    import asyncio
    from dataclasses import asdict

    from sciproctor.cli.output import console, print_json
    from sciproctor.sandbox.choose import choose_backend
    from sciproctor.scaffolds.check import agent_to_check

    agent = agent_to_check(name, version)
    backend = choose_backend(sandbox)
    console(stderr=True).print(f"Checking {agent.name} under {backend.name}.")
    findings = asyncio.run(_gather(agent, backend, show=not as_json))
    passed = all(finding.status != "failed" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        print_json({"agent": agent.name, "sandbox": backend.name, "passed": passed, "checks": checks})
    raise typer.Exit(0 if passed else 1)


async def _gather(agent: "AgentSettings", backend: "type[Sandbox]", *, show: bool) -> "list[Finding]":
    from textwrap import indent

    from rich.text import Text

    from sciproctor.cli.output import console
    from sciproctor.core.text import printable
    from sciproctor.scaffolds.check import check_agent

    findings = []
    async for finding in check_agent(agent, backend):
        findings.append(finding)
        if show:
            line = Text.assemble((f"{finding.status:9}", _STYLES[finding.status]), finding.claim)
            detail = "\n" + indent(printable(finding.detail), " " * 9) if finding.detail else ""
            console().print(line + detail, soft_wrap=True)
    return findings
