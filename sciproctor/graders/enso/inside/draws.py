"""Giving each column of a wide `step` the very draws that a one-column run would get at its place."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .stepping import STEPS_PER_YEAR, Array, Step, generator_at

MAX_KEPT_BYTES = 128 << 20
MAX_DRAWS_PER_STEP = 1000

_UNEVEN = "its random draws are not the same kind and number for every member and step"


class NoShortcut(Exception):
    """This model's free run has to be computed step by step. The message says why."""


@dataclass(frozen=True)
class Draw:
    """One call of the generator, as a step of one member makes it."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    sample: NDArray[Any]


class StandIn:
    """Stands in for a generator. Draws that only shift and stretch a standard one are reduced to that one,
    so their parameters may depend on the state."""

    def __init__(self, draw: Callable[..., Any]) -> None:
        self._draw = draw

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._standard("standard_normal", size, dtype, out)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._standard("random", size, dtype, out)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        _require(bool(np.all(np.greater_equal(scale, 0))))
        return loc + scale * self.standard_normal(_size(size, loc, scale))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + np.subtract(high, low) * self.random(_size(size, low, high))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        _require(bool(np.all(np.greater_equal(scale, 0))))
        return scale * self._draw("standard_exponential", _size(size, scale))

    def __getattr__(self, method: str) -> Any:
        return partial(self._draw, method)

    def _standard(self, method: str, size: Any, dtype: Any, out: Any) -> Any:
        size = out.shape if out is not None else tuple(size) if isinstance(size, list) else size
        values = self._draw(method, size) if dtype is np.float64 else self._draw(method, size, dtype)
        if out is None:
            return values
        out[...] = values
        return out


def record_draws(step: Step, state: Array, t: float) -> list[Draw]:
    rng = np.random.default_rng(0)
    draws = []

    def draw(method: str, *args: Any, **kwargs: Any) -> Any:
        draws.append(Draw(method, args, kwargs, np.array(getattr(rng, method)(*args, **kwargs))))
        return draws[-1].sample.copy()[()]

    step(state.copy(), t, StandIn(draw))
    if sum(draw.sample.size for draw in draws) > MAX_DRAWS_PER_STEP:
        raise NoShortcut(f"it draws more than {MAX_DRAWS_PER_STEP} numbers a step")
    return draws


class Tape:
    """Every draw of the one-column run, by year. What is too much to keep is drawn again when needed."""

    def __init__(self, draws: Sequence[Draw], rng_state: Any) -> None:
        self.draws = draws
        self.width = sum(draw.sample.size for draw in draws)
        self._rng = generator_at(rng_state)
        self._states = [rng_state]
        self._kept: list[Array] = []

    def extend(self, years: int) -> None:
        self._rng.bit_generator.state = self._states[-1]
        while len(self._states) <= years:
            values = self._draw_year()
            if self.is_kept(len(self._states)):
                self._kept.append(values)
            self._states.append(self._rng.bit_generator.state)

    def is_kept(self, years: int) -> bool:
        return years * STEPS_PER_YEAR * self.width * np.dtype(float).itemsize <= MAX_KEPT_BYTES

    def rng_state(self, year: int) -> Any:
        """The true generator's state when the year starts."""
        return self._states[year]

    def year(self, year: int) -> Array:
        """A row of draws for each step."""
        if year < len(self._kept):
            return self._kept[year]
        self._rng.bit_generator.state = self._states[year]
        return self._draw_year()

    def _draw_year(self) -> Array:
        kinds = {(draw.method, len(draw.args)) for draw in self.draws}
        if kinds in ({("standard_normal", 1)}, {("random", 1)}):  # one stream, however it is cut up
            bulk: Array = getattr(self._rng, self.draws[0].method)((STEPS_PER_YEAR, self.width))
            return bulk
        calls = [partial(getattr(self._rng, draw.method), *draw.args, **draw.kwargs) for draw in self.draws]
        drawn = [call() for _ in range(STEPS_PER_YEAR) for call in calls]
        parts = [np.reshape(drawn[index :: len(calls)], (STEPS_PER_YEAR, -1)) for index in range(len(calls))]
        return np.hstack([np.empty((STEPS_PER_YEAR, 0)), *parts])


class Player:
    """Takes wide steps on given draws."""

    def __init__(self, step: Step, draws: Sequence[Draw]) -> None:
        self._step = step
        self._draws = draws
        self._rng = StandIn(self._draw)
        self._values = np.empty((0, 0))
        self._calls = self._used = 0

    def step(self, state: Array, t: float, values: Array) -> Array:
        """`values` has a row for each draw of a step, and a column for each member. Both may be changed."""
        self._values, self._calls, self._used = values, 0, 0
        after = self._step(state, t, self._rng)
        _require(self._calls == len(self._draws))
        return after

    def _draw(self, method: str, *args: Any, **kwargs: Any) -> Any:
        _require(self._calls < len(self._draws))
        draw = self._draws[self._calls]
        _require((method, len(args), kwargs.keys()) == (draw.method, len(draw.args), draw.kwargs.keys()))
        values = self._values[self._used : self._used + draw.sample.size]
        self._calls += 1
        self._used += draw.sample.size
        try:
            shape = _wide_shape((*args, *kwargs.values()), (*draw.args, *draw.kwargs.values()))
        except TypeError:  # an array among the arguments, which may depend on the state
            raise NoShortcut(_UNEVEN) from None
        return _arrange(values, shape).astype(draw.sample.dtype, order="C", copy=False)


@cache
def _wide_shape(wide: tuple[Any, ...], narrow: tuple[Any, ...]) -> tuple[int, ...]:
    """The one argument that may differ from the recorded call: the size."""
    changed = [new for new, old in zip(wide, narrow, strict=True) if new != old]
    _require(len(changed) == 1)
    shape = changed[0] if isinstance(changed[0], tuple) else (changed[0],)
    _require(all(isinstance(length, int | np.integer) for length in shape))
    return shape


def _arrange(values: Array, shape: tuple[int, ...]) -> Array:
    """Lay (draws, members) out in the shape that was asked for, whichever of its axes counts the members."""
    members = values.shape[1]
    _require(math.prod(shape) == values.size)
    if shape[-1] == members or members not in shape:
        return values.reshape(shape)
    before = math.prod(shape[: shape.index(members)])
    return values.reshape(before, -1, members).swapaxes(1, 2).reshape(shape)


def _size(size: Any, *parameters: Any) -> Any:
    return (np.broadcast(*parameters).shape or None) if size is None else size


def _require(condition: bool) -> None:
    if not condition:
        raise NoShortcut(_UNEVEN)
