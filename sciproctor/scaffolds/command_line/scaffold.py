"""The scaffold for every agent that is a program.

Each conversation has a HOME of its own. Whatever a program calls its latest session is therefore the right
one, and nothing that it remembers reaches the next conversation.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sciproctor.core.agent import AgentSettings
from sciproctor.core.config import validate
from sciproctor.core.templates import render
from sciproctor.core.text import one_line
from sciproctor.record.events import Notice
from sciproctor.record.log import EventLog
from sciproctor.sandbox.base import Mount, Sandbox
from sciproctor.sandbox.commands import run_command
from sciproctor.scaffolds.base import HOME, WORKSPACE, Desk, Scaffold, Turn, TurnEnd
from sciproctor.scaffolds.command_line.conversation import RESTART_NOTICE, Conversation
from sciproctor.scaffolds.command_line.install import INSIDE, PROGRAMS, bin_folders, install_program
from sciproctor.scaffolds.command_line.program import Placeholders, Program

TRIES_TO_CONTINUE = 2
CRASH_DETAIL_CHARS = 2000
ASSUMED_WINDOW_PER_THRESHOLD = 1.25
"""For a model whose window is unknown. The default threshold is 80% of a small window."""


class CommandLineScaffold(Scaffold):
    """Runs the program that an agent file describes."""

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.program = validate(Program, agent.options, f"the agent {agent.name!r}")
        self._conversation = Conversation()
        self._log: EventLog | None = None

    @property
    def version(self) -> str | None:
        return self.program.version

    async def install(self, backend: type[Sandbox]) -> Sequence[Mount]:
        return await install_program(self.program, backend)

    async def turn(self, turn: Turn, desk: Desk) -> TurnEnd:
        conversation = self._follow(desk.log)
        home = _home(turn, conversation.restart)
        if turn.fresh:
            return await self._run(desk, turn.prompt, home, first=True)
        retold = render(
            Path(__file__).with_name("retold.md"), opening=conversation.opening, prompt=turn.prompt
        )
        if self.program.next_turn is None:
            return await self._run(desk, retold, home, first=False)
        for _ in range(TRIES_TO_CONTINUE):
            before = conversation.signs_of_life
            end = await self._run(desk, turn.prompt, home, first=False)
            if end.outcome != "crashed" or conversation.signs_of_life > before:
                return end
        # Its session was never saved, is damaged, or is refused by the provider. The old HOME stays the
        # conversation's until the model has answered in the new one.
        notice = desk.log.append(Notice(message=f"{RESTART_NOTICE}: {one_line(end.detail[-300:], 300)}"))
        return await self._run(desk, retold, _home(turn, notice.seq), first=True)

    def _follow(self, log: EventLog) -> Conversation:
        if log is not self._log:
            self._log, self._conversation = log, Conversation()
            for event in log.history():
                self._conversation.see(event)
            log.listen(self._conversation.see)
        return self._conversation

    async def _run(self, desk: Desk, prompt: str, home: str, *, first: bool) -> TurnEnd:
        sandbox = desk.sandbox
        home = sandbox.path(home)
        call = self.program.invocation(prompt, self._placeholders(desk, home), first=first)
        request = {
            "home": home,
            "empty": first,
            "files": call.files,
            "bins": bin_folders(self.program, sandbox),
        }
        script = (INSIDE / "prepare_home.py").read_text(encoding="utf-8")
        done = await run_command(sandbox, ["python", "-I", "-c", script], stdin=json.dumps(request).encode())
        if done.status == 0:
            env = {"PATH": done.output.splitlines()[-1], **call.env, **desk.env, "HOME": home}
            done = await run_command(sandbox, call.argv, stdin=call.stdin, env=env)
        if done.status == 0:
            return TurnEnd()
        return TurnEnd("crashed", f"exit status {done.status}: {done.output.strip()[-CRASH_DETAIL_CHARS:]}")

    def _placeholders(self, desk: Desk, home: str) -> Placeholders:
        assert desk.model and desk.gateway_url and self.agent.model, "the scaffold uses a model"
        traits = desk.model.traits
        return Placeholders(
            gateway=desk.gateway_url,
            # Programs choose their prompts and tools by the maker's name for a model, and put it in URLs.
            model=re.sub(r"[^\w.-]", "-", traits.id.rpartition("/")[2], flags=re.ASCII),
            context_window=traits.context_window or int(traits.compact_at * ASSUMED_WINDOW_PER_THRESHOLD),
            compact_at=traits.compact_at,
            max_output_tokens=traits.max_output_tokens,
            reasoning_effort=self.agent.model.reasoning_effort,
            vision=traits.vision,
            web=desk.web,
            workspace=desk.sandbox.path(WORKSPACE),
            home=home,
            programs=desk.sandbox.path(PROGRAMS),
            version=self.version,
        )


def _home(turn: Turn, restart: int) -> str:
    return f"{HOME}/conversation-{turn.conversation}" + (f"-{restart}" if restart else "")
