"""Finding tasks, scaffolds and sandboxes by entry point. The built-in ones register the same way."""

from importlib.metadata import entry_points
from typing import Any, Literal

from sciproctor.core.config import suggestion
from sciproctor.core.errors import InputError

Kind = Literal["task", "scaffold", "sandbox"]
_GROUPS = {"task": "sciproctor.tasks", "scaffold": "sciproctor.scaffolds", "sandbox": "sciproctor.sandboxes"}


def plugin_names(kind: Kind) -> list[str]:
    return sorted(entry_points(group=_GROUPS[kind]).names)


def load_plugin(kind: Kind, name: str, base: type) -> Any:
    """The subclass of `base` that is registered as `name`."""
    points = entry_points(group=_GROUPS[kind])
    if name not in points.names:
        raise InputError(f"there is no {kind} named {name!r}; {suggestion(name, points.names)}")
    try:
        plugin = points[name].load()
    except Exception as error:
        raise InputError(f"the {kind} {name!r} ({points[name].value}) fails to load: {error!r}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise InputError(f"the {kind} {name!r} ({points[name].value}) is not a subclass of {base.__name__}")
    return plugin
