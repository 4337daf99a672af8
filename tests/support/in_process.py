"""The ENSO grader without its sandboxes, for many gradings of models that are our own."""

import json
import sys
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from unittest import mock

import numpy as np

from sciproctor.graders.calls import WorkerReply
from sciproctor.graders.enso.inside import worker
from sciproctor.graders.enso.inside.stepping import checked_step
from sciproctor.graders.enso.submission import Submission


@cache
def _model_class(source):
    """Once for each text, so that Numba compiles once."""
    names = {"__name__": "model"}
    if "from normals" in source:  # the reference's helper
        sys.modules["normals"] = import_module("sciproctor.tasks.enso.yardsticks.reference.normals")
    exec(source, names)
    return names["ENSOModel"]


def load(folder):
    return _model_class((folder / "model.py").read_text())(json.loads((folder / "params.json").read_text()))


class _Worker:
    async def call(self, function, /, **arguments):
        if function == "audit":  # it gives no score
            return WorkerReply({"findings": {}})
        copies = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in arguments.items()}
        with np.errstate(all="ignore"):
            return WorkerReply(getattr(worker, function)(**copies))


async def _run(submission, name, test):
    """It never yields to another test, so they can share the worker's globals."""
    worker._model = load(submission.folder)
    worker._step = checked_step(worker._model)
    worker._generator.cache_clear()
    return await test(_Worker())


@contextmanager
def in_process():
    with mock.patch.object(Submission, "run", _run):
        yield
