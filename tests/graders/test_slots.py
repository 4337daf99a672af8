import asyncio

from sciproctor.graders.base import GradeOptions
from sciproctor.graders.slots import slot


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
