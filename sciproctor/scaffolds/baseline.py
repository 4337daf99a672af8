"""An agent without a model, which shows that an exam can be passed and what simple means score."""

import io
import tarfile

from sciproctor.core.errors import InputError
from sciproctor.core.trees import Tree, read_tree
from sciproctor.record.calls import stow
from sciproctor.record.events import ToolRan
from sciproctor.sandbox.commands import run_command
from sciproctor.scaffolds.base import HOME, Desk, Scaffold, Turn, TurnEnd

_UNPACK_AND_RUN = 'mkdir -p "$1" && tar -xmf - -C "$1" && exec python "$1/$2"'


class BaselineScaffold(Scaffold):
    """No LLM: runs the task's own simple solution inside the sandbox."""

    uses_model = False

    async def turn(self, turn: Turn, desk: Desk) -> TurnEnd:
        if desk.baseline is None:
            raise InputError("this task has no baseline agent")
        script = f"{turn.phase}.py"
        done = await run_command(
            desk.sandbox,
            ["sh", "-c", _UNPACK_AND_RUN, "sh", f"{desk.sandbox.path(HOME)}/baseline", script],
            stdin=_archive(read_tree(desk.baseline)),
            env=desk.env,
        )
        output = stow(done.output, desk.log.blobs)
        desk.log.append(
            ToolRan(command=f"python ~/baseline/{script}", output=output, failed=done.status != 0)
        )
        return TurnEnd("finished") if done.status == 0 else TurnEnd("crashed", done.output[-2000:])


def _archive(tree: Tree) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in tree.files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
