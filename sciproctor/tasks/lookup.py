"""Finding a task by name."""

from sciproctor.core.registry import load_plugin
from sciproctor.tasks.base import Task


def task_class(name: str) -> type[Task]:
    found: type[Task] = load_plugin("task", name, Task)
    return found


def load_task(name: str, data: str | None = None) -> Task:
    found = task_class(name)
    return found(found.default_data if data is None else data)
