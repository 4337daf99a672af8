"""Driving the monitor's screens with Textual's pilot, and reading them as a user does."""

import asyncio
import time
from contextlib import asynccontextmanager

NARROW, WIDE = (80, 24), (160, 50)


class Terminal:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips())

    def style_of(self, words):
        return next(segment.style for strip in self.strips() for segment in strip if words in segment.text)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def shows(self, *expected, timeout=120):
        """The screen, once it holds all of these."""
        deadline = time.monotonic() + timeout
        while (text := self.text) and not all(words in text for words in expected):
            assert time.monotonic() < deadline, f"{expected} never came:\n{self.text}"
            await asyncio.sleep(0.03)
        return text


@asynccontextmanager
async def on_screen(app, size=NARROW):
    async with app.run_test(size=size) as pilot:
        yield Terminal(pilot)
