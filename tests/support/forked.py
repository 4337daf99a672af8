"""The real command in a process of its own, forked from one that has imported LiteLLM already."""

import multiprocessing
import os
import sys
from contextlib import contextmanager

from sciproctor.cli.main import main


@contextmanager
def forked(*arguments):
    """It is killed at the end, if it still runs."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preloaded"])
    process = context.Process(target=_run, args=(list(map(str, arguments)), dict(os.environ)))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _run(arguments, environment):
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()
