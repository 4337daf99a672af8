"""Running coroutines side by side until one of them ends."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def first_of(*coroutines: Coroutine[Any, Any, T]) -> T:
    """The result or exception of the first to end, once the others are cancelled and have cleaned up."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await uninterrupted(_gather(tasks))
    return next(task for task in tasks if task in done).result()


async def uninterrupted(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end. A cancellation that arrives meanwhile takes effect afterwards, even after an error."""
    task = asyncio.create_task(coroutine)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from task.exception()
    return task.result()


async def _gather(tasks: list[asyncio.Task[T]]) -> None:
    await asyncio.gather(*tasks, return_exceptions=True)
