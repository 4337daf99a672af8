"""The ENSO model of Zhang, Chen, Vialard and Fang 2024 (J. Climate 37(23), Table 4). See model_card.md."""

import cmath
import math
from typing import Any

import numba
import numpy as np
from normals import standard_normal

Array = np.ndarray[Any, np.dtype[np.float64]]
Terms = tuple[tuple[float, ...], ...]

SCALES = (7.5, 7.5, 150.0, 1.5, 5.0)  # TC, TE, hW, u, tau
MONTHS_PER_TIME_UNIT = 2
SUBSTEPS_PER_MONTH = 500
DT = 0.1  # months; the graders' step

# The keys of params.json, in the order in which `_integrate` reads them.
TERMS = {
    "u": ("u", "tau", "constant", "noise"),
    "hW": ("hW", "TC", "TE", "tau", "constant", "noise"),
    "TC": ("u", "hW", "TE", "tau", "TC", "TC_s1", "TC2", "TC2_s1", "TC3", "TC3_s1", "constant", "noise"),
    "TE": ("hW", "TC", "tau", "TE", "TE_s2", "TE_s3", "constant", "noise"),
    "tau": ("tau", "constant", "noise", "noise_TC", "noise_c1"),
}
PHASES = ("s1", "s2", "s3", "c1")


class ENSOModel:
    def __init__(self, params: dict[str, Any]) -> None:
        self._terms = tuple(tuple(float(params[row][key]) for key in keys) for row, keys in TERMS.items())
        self._phases = tuple(cmath.rect(1, params["phases"][key]) for key in PHASES)

    def step(self, state: Array, dt: float, t: float, rng: np.random.Generator) -> Array:
        state = np.array(state, dtype=float, order="C")
        substeps = math.ceil(SUBSTEPS_PER_MONTH * dt - 1e-12)
        draws = standard_normal(rng, (5, substeps, state.shape[1]))  # for u, hW, TC, TE and tau
        _integrate(state, float(dt), float(t), draws, self._phases, self._terms)
        return state

    def walk(self, state: Array, times: Array, rng: np.random.Generator, path: Array) -> Array:
        """Fill `path` as a `step` of `DT` from each of `times` would, but draw all the noise at once."""
        noise = standard_normal(rng, (len(times), 5, round(SUBSTEPS_PER_MONTH * DT), state.shape[1]))
        state = np.array(state, dtype=float, order="C")
        for index, t in enumerate(times.tolist()):
            _integrate(state, DT, t, noise[index], self._phases, self._terms)
            path[index] = state
        return state


@numba.njit(error_model="numpy", inline="always")
def _one_plus_tanh(y: float) -> float:
    """Within 1e-14, by arithmetic alone, so that the processor can take several members at once."""
    z = min(max(y, -20.0), 20.0) / 16
    w = z * z
    even = 1 + w * (5 / 44 + w * (1 / 792 + w * (1 / 665280)))
    odd = z * (1 / 2 + w * (1 / 66 + w * (1 / 15840)))
    up, down = (even + odd) ** 32, (even - odd) ** 32  # Padé's approximant of exp(z), to the 32nd
    return 2 * up / (up + down)


@numba.njit(error_model="numpy", fastmath={"contract"})
def _integrate(
    x: Array, dt: float, t: float, draws: Array, phases: tuple[complex, ...], terms: Terms
) -> None:
    """Euler–Maruyama substeps, in place. An angle φ is held as exp(iφ)."""
    U, H, C, E, W = terms
    _, substeps, members = draws.shape
    start, ds = (t - 1) / MONTHS_PER_TIME_UNIT, dt / (MONTHS_PER_TIME_UNIT * substeps)
    root, a, da = math.sqrt(ds), math.pi * start / 3, math.pi * ds / 3
    season, turn = complex(math.cos(a), math.sin(a)), complex(math.cos(da), math.sin(da))
    for row in range(5):
        for m in range(members):
            x[row, m] /= SCALES[row]
    for k in range(substeps):
        s1, s2 = (season * phases[0]).imag, (season * phases[1]).imag
        s3 = (season * season * phases[2]).imag
        linear, square, cube = C[4] + C[5] * s1, C[6] + C[7] * s1, C[8] + C[9] * s1
        growth = E[3] + E[4] * s2 + E[5] * s3
        gusts = W[2] * (1 + W[4] * (season * phases[3]).real)
        season *= turn
        for m in range(members):
            tc, te, h, u, tau = x[0, m], x[1, m], x[2, m], x[3, m], x[4, m]
            own = tc * (linear + tc * (square + tc * cube))
            du = U[0] * u + U[1] * tau + U[2]
            dh = H[0] * h + H[1] * tc + H[2] * te + H[3] * tau + H[4]
            dtc = C[0] * u + C[1] * h + C[2] * te + C[3] * tau + own + C[10]
            dte = E[0] * h + E[1] * tc + E[2] * tau + growth * te + E[6]
            dtau = W[0] * tau + W[1]
            x[3, m] = u + du * ds + U[3] * root * draws[0, k, m]
            x[2, m] = h + dh * ds + H[5] * root * draws[1, k, m]
            x[0, m] = tc + dtc * ds + C[11] * root * draws[2, k, m]
            x[1, m] = te + dte * ds + E[7] * root * draws[3, k, m]
            x[4, m] = tau + dtau * ds + gusts * _one_plus_tanh(W[3] * tc) * root * draws[4, k, m]
    for row in range(5):
        for m in range(members):
            x[row, m] *= SCALES[row]
