import asyncio
from contextlib import AsyncExitStack
from functools import partial

import pytest

from sciproctor.graders.base import GradeOptions
from sciproctor.graders.slots import slot
from sciproctor.graders.workers import in_turn


async def test_gradings_share_the_limit_and_a_test_alone_has_no_company():
    running, company = set(), {}

    async def test(name):
        async with slot(GradeOptions(jobs=3), alone=name == "alone"):
            running.add(name)
            for _ in range(20):
                await asyncio.sleep(0)
                company[name] = max(company.get(name, 0), len(running))
            running.remove(name)

    await asyncio.gather(*map(test, [*"abcde", "alone", *"fgh"]))
    assert company.pop("alone") == 1
    assert max(company.values()) == 3


async def test_a_cancelled_wait_gives_its_cores_back():
    options = GradeOptions(jobs=2)
    async with asyncio.timeout(60), slot(options):
        waiting = asyncio.create_task(slot(options, alone=True).__aenter__())
        await asyncio.sleep(0)
        waiting.cancel()
        async with slot(options):
            assert waiting.cancelled()


@pytest.mark.parametrize(("others", "most"), [(0, 3), (1, 2), (2, 1)])
async def test_warm_tests_take_only_the_cores_that_are_idle_and_so_share_workers(others, most):
    options, started, together = GradeOptions(jobs=3), set(), []

    async def test(number):
        started.add(number)
        async with slot(options):
            await asyncio.sleep(0.01)
            together.append(len(started))
        started.remove(number)
        return number

    async with AsyncExitStack() as held:
        for _ in range(others):
            await held.enter_async_context(slot(options))
        assert await in_turn((partial(test, number) for number in range(6)), options) == list(range(6))
    assert max(together) == most
