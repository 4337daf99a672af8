"""A stand-in for a model provider, which answers from a script. It proves adapters and drives tests."""

from sciproctor.proxy.scripted.script import Call, Fault, Reply, Request, Script, shell_call
from sciproctor.proxy.scripted.server import ScriptedProvider

__all__ = ["Call", "Fault", "Reply", "Request", "Script", "ScriptedProvider", "shell_call"]
