"""Proving an agent's adapter for free, against a scripted model behind the real gateway."""

import re
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Literal

from sciproctor.core.agent import AgentSettings, ModelSettings
from sciproctor.core.errors import InputError, ProctorError, SandboxError
from sciproctor.core.units import format_duration
from sciproctor.proxy.scripted import Reply, Request, shell_call
from sciproctor.record.wire import MODEL_KINDS, Part
from sciproctor.sandbox.base import Sandbox
from sciproctor.sandbox.commands import run_command
from sciproctor.scaffolds.agents import (
    COMMAND_LINE,
    create_scaffold,
    define_agent,
    resolve_agent,
    scaffold_class,
)
from sciproctor.scaffolds.base import WORKSPACE, TurnEnd
from sciproctor.scaffolds.rehearsal import Rehearsal, rehearsal

TURN_TIME_S = 120
SCRIPTED_MODEL = "openai/scripted"
_AWKWARD_TEXT = """Keep "this", 'this', $HOME, `date`, {{ 1 }} and Niño as they are."""
_WEB_TOOL = re.compile(r"(web|google|internet|online).?search|search.?(web|internet)|fetch|browse", re.I)
_WHICH_PYTHON = 'python -c "import sys; print(sys.prefix)"'


@dataclass(frozen=True)
class Finding:
    name: str
    claim: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


@dataclass
class _Model:
    """Makes one shell call in the first turn, and otherwise says that it is done."""

    token: str = field(default_factory=lambda: secrets.token_hex(6))
    called: bool = False

    def __call__(self, request: Request) -> Reply:
        if not self.called:
            command = f"{_WHICH_PYTHON} > proof.txt; printf 'ran-%s\\n' {self.token}"
            try:
                call = shell_call(request, command)
            except ProctorError:
                return Reply("Done.")  # a request on the side, as for a title
            self.called = True
            return Reply(calls=[call])
        return Reply("Done.")


@dataclass(frozen=True)
class _Seen:
    """One turn, as the provider saw it."""

    end: TurnEnd | None
    requests: list[Request]

    def parts(self) -> list[Part]:
        return [part for request in self.requests for part in request.parts]

    def mentions(self, text: str) -> bool:
        return any(text in part.text for part in self.parts())

    def trouble(self) -> str:
        if self.end is None:
            return f"the turn did not end within {format_duration(TURN_TIME_S)}; is it waiting for input?"
        if self.end.outcome == "crashed":
            return f"the turn crashed: {self.end.detail}"
        if not self.requests:
            return "the turn ended without a model call; does it send its requests to {{ gateway }}?"
        return ""


def agent_to_check(name_or_file: str, version: str | None = None) -> AgentSettings:
    """The agent with the scripted model in place of its own."""
    definition = define_agent(name_or_file)
    if not scaffold_class(definition.scaffold).uses_model:
        raise InputError(f"{definition.name} uses no model, so try it with `sciproctor run --data twin`")
    agent = resolve_agent(name_or_file, model={"id": SCRIPTED_MODEL}, version=version)
    return agent.model_copy(update={"model": ModelSettings(id=SCRIPTED_MODEL)})


async def check_agent(agent: AgentSettings, backend: type[Sandbox]) -> AsyncIterator[Finding]:
    """Findings as they are made, up to the first failure that leaves nothing more to learn."""
    try:
        await create_scaffold(agent).install(backend)
    except SandboxError:
        raise
    except ProctorError as error:
        yield _finding("install", "It installs", str(error))
        return
    yield _finding("install", "It installs", "")
    model = _Model()
    async with rehearsal(agent, backend, model) as stage:
        first = await _turn(stage, f"This is errand {model.token}.\n\n{_AWKWARD_TEXT}\n", fresh=True)
        yield _finding("turn", "A turn reaches the model and ends", first.trouble())
        if first.trouble():
            return
        yield _finding("prompt", "The prompt arrives unchanged", _prompt_problem(first))
        yield _finding("tool", "A tool call runs in the workspace", await _tool_problem(stage, model, first))
        await stage.restart()
        second = await _turn(stage, "Carry on with the errand.\n", fresh=False)
        yield _history(agent, second, model.token)
        third = await _turn(stage, "This is another matter.\n", fresh=True)
        leak = "it brought the earlier conversation along" if third.mentions(model.token) else ""
        yield _finding("fresh", "A new conversation starts empty", third.trouble() or leak)
        offered = ", ".join(sorted(set(filter(_WEB_TOOL.search, _tools(stage.provider.requests)))))
        problem = offered and f"turn off {offered}; a fetch tool may be on only where `web` is true"
        yield _finding("search", "No web tool is offered offline", problem)


async def _turn(stage: Rehearsal, prompt: str, *, fresh: bool) -> _Seen:
    before = len(stage.provider.requests)
    end = await stage.turn(prompt, fresh=fresh, time_s=TURN_TIME_S)
    return _Seen(end, stage.provider.requests[before:])


def _finding(name: str, claim: str, problem: str) -> Finding:
    return Finding(name, claim, "failed" if problem else "passed", problem)


def _tools(requests: list[Request]) -> Iterator[str]:
    return (name for request in requests for name in request.tools)


def _prompt_problem(first: _Seen) -> str:
    if first.mentions(_AWKWARD_TEXT):
        return ""
    return "it was lost or altered; give it as {{ prompt }} in an argument of its own, or read standard input"


async def _tool_problem(stage: Rehearsal, model: _Model, first: _Seen) -> str:
    if not model.called:
        names = ", ".join(sorted(set(_tools(first.requests)))) or "none"
        return f"the scripted model found no shell tool to call (tools offered: {names})"
    sandbox = stage.sandbox
    proof = await run_command(sandbox, ["cat", sandbox.path(f"{WORKSPACE}/proof.txt")])
    if proof.status != 0:
        said = next((part.text for part in first.parts() if part.kind == "result"), "nothing")
        return f"it left no file there; does it wait for approval, or work elsewhere? It said: {said:.500}"
    if proof.output != (await run_command(sandbox, ["sh", "-c", _WHICH_PYTHON])).output:
        return "its shell's `python` is not the sandbox's, which has the scientific libraries; check PATH"
    return "" if first.mentions(f"ran-{model.token}") else "its output did not go back to the model"


def _history(agent: AgentSettings, second: _Seen, token: str) -> Finding:
    claim = "The next turn keeps the history, after a restart"
    problem = second.trouble()
    if not problem and agent.scaffold == COMMAND_LINE and "next_turn" not in agent.options:
        return Finding("history", claim, "skipped", "with no next_turn, each turn repeats the opening prompt")
    if not problem and not any(part.kind in MODEL_KINDS for part in second.parts()):
        problem = "the model's earlier replies were gone; is the conversation saved under HOME, and resumed?"
    if not problem and not (second.mentions(token) and second.mentions("Carry on with the errand")):
        problem = "the earlier prompt or the new one was missing"
    return _finding("history", claim, problem)
