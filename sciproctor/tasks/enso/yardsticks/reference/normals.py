"""The very numbers that `rng.standard_normal` gives, in a quarter of its time.

NumPy draws them with Marsaglia and Tsang's ziggurat from O'Neill's PCG64. Here the two are compiled into one
loop, which takes each number's sign from a table and not from a branch that no processor can predict.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.np.random import _constants as ziggurat

Array = np.ndarray[Any, np.dtype[np.float64]]

MIN_COUNT = 2000
"""For fewer, fetching the generator's state and putting it back costs more than is saved."""
MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_WIDTHS = np.concatenate([ziggurat.wi_double, -ziggurat.wi_double])  # by sign and layer
_INSIDE, _HEIGHTS = np.tile(ziggurat.ki_double.astype(np.int64), 2), ziggurat.fi_double
_TAIL, _PER_TAIL = ziggurat.ziggurat_nor_r, ziggurat.ziggurat_nor_inv_r


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) < MIN_COUNT or type(getattr(rng, "bit_generator", None)) is not np.random.PCG64:
        return rng.standard_normal(shape)
    draws, whole = np.empty(shape), dict[str, Any](rng.bit_generator.state)
    pcg = whole["state"]
    words = np.array([*divmod(pcg["state"], 2**64), *divmod(pcg["inc"], 2**64)], np.uint64)
    _fill(draws.reshape(-1), words.view(np.int64))
    pcg["state"] = int(words[0]) << 64 | int(words[1])
    rng.bit_generator.state = whole
    return draws


def _pcg64(_: Any, words: Any) -> Any:
    """From the halves of PCG64's state and increment, the next such and 64 random bits.

    It is written in LLVM's terms, since Numba has no integers of 128 bits.
    """

    def emit(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
        word, pair = ir.IntType(64), ir.IntType(128)
        high, low, *halves = (build.extract_value(arguments[0], index) for index in range(4))
        increment = build.or_(build.shl(build.zext(halves[0], pair), pair(64)), build.zext(halves[1], pair))
        # state × MULTIPLIER + increment, with the high half's share added last so that less waits for it
        rest = build.add(build.mul(build.zext(low, pair), pair(MULTIPLIER)), increment)
        share = build.mul(high, word(MULTIPLIER % 2**64))
        high, low = build.add(build.trunc(build.lshr(rest, pair(64)), word), share), build.trunc(rest, word)
        rotate = build.module.declare_intrinsic("llvm.fshr", [word], ir.FunctionType(word, [word] * 3))
        folded = build.xor(high, low)
        bits = build.call(rotate, [folded, folded, build.lshr(high, word(58))])
        after = build.insert_value(build.insert_value(arguments[0], high, 0), low, 1)
        return context.make_tuple(build, signature.return_type, [after, bits])

    return numba.types.Tuple([words, numba.int64])(words), emit


_advance: Any = intrinsic(_pcg64)


@numba.njit(inline="always")
def _uniform(bits: int) -> float:
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@numba.njit(error_model="numpy")
def _fill(draws: Array, words: Any) -> None:
    pcg = words[0], words[1], words[2], words[3]
    index, count = np.uint64(0), np.uint64(len(draws))
    while index < count:
        pcg, bits = _advance(pcg)
        size = (bits >> 9) & (2**52 - 1)
        draws[index] = size * _WIDTHS[bits & 511]
        if size >= _INSIDE[bits & 511]:  # one time in seventy
            layer = bits & 255
            if layer:  # it is drawn again if it lies above the bell curve
                pcg, up = _advance(pcg)
                height = (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * _uniform(up) + _HEIGHTS[layer]
                index -= np.uint64(height >= math.exp(-draws[index] * draws[index] / 2))
            else:
                while True:
                    pcg, across = _advance(pcg)
                    pcg, up = _advance(pcg)
                    beyond = -_PER_TAIL * math.log1p(-_uniform(across))
                    if -2 * math.log1p(-_uniform(up)) > beyond * beyond:
                        break
                draws[index] = -(_TAIL + beyond) if size & 256 else _TAIL + beyond
        index += np.uint64(1)
    words[0], words[1] = pcg[0], pcg[1]
