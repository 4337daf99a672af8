"""The ladder: four standard models, each fitted to the table that the agent has and to nothing else.

A table holds whole years of the five variables, from a January on. Every fit treats a month's mean as the
state in the middle of that month, as the graders do. The work is done in units of each variable's size.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sciproctor.core.trees import Tree
from sciproctor.tasks.enso.yardsticks.model import (
    DT,
    NOISES,
    STEPS_PER_YEAR,
    VARIABLES,
    Array,
    Params,
    seasons,
    step_times,
)
from sciproctor.tasks.enso.yardsticks.writing import cached, rounded, submission

STEPS_PER_MONTH = STEPS_PER_YEAR // 12
QUADRATIC_TERMS = {"TC": ("TC*TC", "TC*hW"), "TE": ("TE*TE", "TE*hW")}
SEASONAL_PENALTIES = (1, 10, 30, 100, 300, 1000, 10_000)
"""How strongly an equation's annual cycle may be pulled to zero, in months of evidence."""
FOLDS = 7
MIN_KEPT_PER_MONTH = 0.05
"""Of a mode's amplitude. Monthly values say nothing of a faster decay."""
MAX_KEPT_PER_YEAR = 0.95
NOISE_GROWTHS = np.linspace(-0.5, 0.5, 101)  # per standard deviation

_EYE = np.eye(len(VARIABLES))
_ANNUAL = seasons(np.arange(12, dtype=np.float64) + 1.5 - DT / 2)[:, :3]
"""For each month, the harmonics at the mean time of the steps from its middle to the next month's."""


def fit_persistence(table: Array) -> Params:
    size = _sizes(table)
    x = table / size
    kept = np.clip(np.mean(x[:-1] * x[1:], axis=0), MIN_KEPT_PER_MONTH, MAX_KEPT_PER_YEAR ** (1 / 12)) ** DT
    rates, noises = (kept - 1) / DT, size * np.sqrt((1 - kept**2) / DT)
    return {
        "drift": {name: {name: [rates[row]]} for row, name in enumerate(VARIABLES)},
        "noise": {name: {NOISES[row]: [noises[row]]} for row, name in enumerate(VARIABLES)},
    }


def fit_lim(table: Array) -> Params:
    return _Fit(table).params()


def fit_cam_lim(table: Array) -> Params:
    """Each variable's noise is scaled by 1 + e x, with the e that keeps its third moment steady."""
    fit = _Fit(table)
    x, waves = fit.x, seasons(np.arange(1, len(table) + 1, dtype=np.float64))[:, :3]
    drift = np.einsum("nh,hij,nj->ni", waves, fit.drift, x)
    variance = np.square(np.einsum("nh,hij->nij", waves, fit.noise)).sum(axis=2)
    e = NOISE_GROWTHS[:, None, None]
    change = np.mean(x**2 * drift + x * variance * (1 + e * x) ** 2 / (1 + e**2), axis=1)  # of x³/3
    growth = NOISE_GROWTHS[np.abs(change).argmin(axis=0)]
    fit.noise /= np.sqrt(1 + growth**2)[:, None]
    by_variable = {name: {name: value} for name, value in zip(VARIABLES, growth / fit.size, strict=True)}
    return fit.params() | {"noise_growth": by_variable, "limits": _limits(table)}


def fit_nonlinear(table: Array) -> Params:
    return _Fit(table, QUADRATIC_TERMS).params() | {"limits": _limits(table)}


_LIM = (
    "Each month is regressed on the month before, with coefficients that follow an annual harmonic. "
    "Cross-validation chooses how far each equation's harmonic is shrunk. The drift is that whose ten steps "
    "give the regression, and the noise is that whose ten steps give the residuals of each season."
)
LADDER: Mapping[str, tuple[Callable[[Array], Params], str]] = {
    "persistence": (fit_persistence, "Each variable decays by its own lag-one correlation, with noise."),
    "lim": (fit_lim, f"A linear inverse model with an annual cycle, and additive noise. {_LIM}"),
    "cam-lim": (
        fit_cam_lim,
        f"A linear inverse model with correlated additive and multiplicative noise. {_LIM} Each variable's "
        "noise then grows with that variable, by as much as keeps its third moment steady.",
    ),
    "nonlinear": (
        fit_nonlinear,
        "A linear inverse model with additive noise, in which each temperature also answers to its square "
        f"and to its product with the thermocline's depth, as in the extended recharge oscillator. {_LIM}",
    ),
}
"""By name, from the simplest up: the fit, and the text of the model card."""


def fitted_ladder(table: Array) -> dict[str, Path]:
    """The four submissions."""
    files: dict[str, bytes] = {}
    for name, (fit, method) in LADDER.items():
        card = f"# {name}\n\n{method}\n\nIt was fitted to the years that the agent is given.\n"
        written = submission(rounded(fit(table)), card)
        files |= {f"{name}/{file}": content for file, content in written.files.items()}
    folder = cached(Tree(files))
    return {name: folder / name for name in LADDER}


class _Fit:
    """A seasonal drift with additive noise. `drift` and `noise` are by harmonic, equation and term."""

    def __init__(self, table: Array, quadratic: Mapping[str, Sequence[str]] = {}) -> None:
        self.size = _sizes(table)
        self.x = table / self.size
        before, month = self.x[:-1], np.arange(len(table) - 1) % 12
        linear = (_ANNUAL[month, :, None] * before[:, None, :]).reshape(len(before), -1)
        weights, residuals, extras = [], [], []
        for row, name in enumerate(VARIABLES):
            terms = ("1", *quadratic[name]) if name in quadratic else ()
            inputs = np.column_stack([linear, *(_term(term, before) for term in terms)])
            found = _regress(inputs, self.x[1:, row], seasonal=slice(len(VARIABLES), linear.shape[1]))
            weights.append(found[: linear.shape[1]].reshape(-1, len(VARIABLES)))
            extras.append(dict(zip(terms, found[linear.shape[1] :], strict=True)))
            residuals.append(self.x[1:, row] - inputs @ found)
        steps = np.array([_one_step(each) for each in np.einsum("mh,ihj->mij", _ANNUAL, weights)])
        covariances = [np.cov(np.array(residuals)[:, (month - m + 1) % 12 <= 2]) for m in range(12)]
        self.drift = _stable(_harmonics((steps - _EYE) / DT))
        self.noise = _harmonics(np.array([_noise(*each) for each in zip(steps, covariances, strict=True)]))
        # A steady push has partly decayed by the end of the month, so it is larger than its effect.
        left = np.mean([np.linalg.matrix_power(steps, k) for k in range(STEPS_PER_MONTH)], axis=(0, 1))
        self._extras = [{t: w / left[row, row] for t, w in terms.items()} for row, terms in enumerate(extras)]

    def params(self) -> Params:
        """In physical units."""
        drift, noise = {}, {}
        for row, (name, size) in enumerate(zip(VARIABLES, self.size, strict=True)):
            terms = dict(zip(VARIABLES, self.drift[:, row].T, strict=True))
            terms |= {term: np.array([weight]) for term, weight in self._extras[row].items()}
            drift[name] = {term: size * each / _term(term, self.size[None]) for term, each in terms.items()}
            noise[name] = dict(zip(NOISES, size * self.noise[:, row].T, strict=True))
        return {"drift": drift, "noise": noise}


def _sizes(table: Array) -> Array:
    """Root mean squares, since anomalies are taken to have no mean."""
    sizes: Array = np.sqrt(np.mean(table**2, axis=0))
    return np.where(sizes > 0, sizes, 1.0)


def _limits(table: Array) -> dict[str, list[float]]:
    return {name: [series.min(), series.max()] for name, series in zip(VARIABLES, table.T, strict=True)}


def _term(term: str, x: Array) -> Array:
    product: Array = x[:, [VARIABLES.index(name) for name in term.split("*") if name != "1"]].prod(axis=1)
    return product


def _regress(inputs: Array, target: Array, seasonal: slice) -> Array:
    """Ridge regression, with the penalty that best predicts blocks of years that it was not fitted to."""

    def solve(rows: NDArray[np.bool_], penalty: float) -> Array:
        ridge = np.full(inputs.shape[1], 1e-6)  # for a table whose columns repeat each other
        ridge[seasonal] = penalty
        x = inputs[rows]
        return np.asarray(np.linalg.solve(x.T @ x + np.diag(ridge), x.T @ target[rows]), dtype=np.float64)

    def error(penalty: float) -> float:
        misses = [inputs[fold == k] @ solve(fold != k, penalty) - target[fold == k] for k in range(FOLDS)]
        return float(np.square(np.concatenate(misses)).sum())

    fold = np.arange(len(target)) * FOLDS // len(target)
    return solve(fold >= 0, min(SEASONAL_PENALTIES, key=error))


def _one_step(transition: Array) -> Array:
    """The matrix whose steps through a month give this one. A mode that flips its sign only decays."""
    values, vectors = np.linalg.eig(transition)
    angles = np.where(values.imag == 0, 0, np.angle(values))
    roots = np.maximum(np.abs(values), MIN_KEPT_PER_MONTH) ** DT * np.exp(1j * angles * DT)
    step: Array = (vectors * roots @ np.linalg.pinv(vectors)).real
    return step


def _noise(step: Array, covariance: Array) -> Array:
    """The symmetric noise matrix that builds this covariance up in a month, less any negative part."""
    powers = [np.linalg.matrix_power(step, k) for k in range(STEPS_PER_MONTH)]
    builds_up = DT * np.sum([np.kron(power, power) for power in powers], axis=0)
    values, vectors = np.linalg.eigh(np.linalg.lstsq(builds_up, covariance.ravel())[0].reshape(step.shape))
    root: Array = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    return root


def _harmonics(monthly: Array) -> Array:
    harmonics: Array = np.tensordot(np.linalg.pinv(_ANNUAL), monthly, axes=1)
    return harmonics


def _stable(drift: Array) -> Array:
    """With just enough damping added, if a mode would otherwise not decay over a year."""
    steps = _EYE + DT * np.tensordot(seasons(step_times(STEPS_PER_YEAR))[:, :3], drift, axes=1)
    kept = np.abs(np.linalg.eigvals(reduce(np.matmul, steps[::-1]))).max()
    shrink = min(1.0, MAX_KEPT_PER_YEAR / kept) ** (1 / STEPS_PER_YEAR)
    damped: Array = shrink * drift
    damped[0] -= (1 - shrink) / DT * _EYE
    return damped
