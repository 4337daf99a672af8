"""El Niño and La Niña events in monthly series of whole years, January first: their counts and diversity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciproctor.graders.enso.references import Array, References

EVENT_THRESHOLD_C = 0.5
EXTREME_THRESHOLD_C = 2.5

MIN_EVENTS = 10
EAST_FROM_DEGREES = 210.0
FULL_ORDERING_C = 0.5
COVERAGE_PERCENTILE = 5
DRAWN_EVENTS = 300
MARGIN_STANDARD_ERRORS = 5


def winters(series: Array) -> Array:
    """Each winter's mean of December, January and February: one fewer than the years, for each member."""
    years = series.reshape(*series.shape[:-1], -1, 12)
    return np.ravel(years[..., :-1, 11] + years[..., 1:, 0] + years[..., 1:, 1]) / 3


def yearly_maxima(series: Array) -> Array:
    """For each winter, the highest month from the April before it to the March after it."""
    maxima: Array = series[3:-9].reshape(-1, 12).max(axis=1)
    return maxima


def count_events(te: Array, tc: Array) -> dict[str, int]:
    """How many winters are of each type, by the keys of `PUBLISHED_EVENT_COUNTS`."""
    east, centre = winters(te), winters(tc)
    warm = is_el_nino(east, centre)
    cold = ~warm & (np.minimum(east, centre) < -EVENT_THRESHOLD_C)
    return {
        "EN": int(np.sum(warm)),
        "EP": int(np.sum(warm & (east > centre))),
        "CP": int(np.sum(warm & (east <= centre))),
        "EX": int(np.sum(yearly_maxima(te) >= EXTREME_THRESHOLD_C)),
        "MYEN": _pairs(warm),
        "LN": int(np.sum(cold)),
        "MYLN": _pairs(cold),
    }


def el_nino_peaks(te: Array, tc: Array, longitudes: Array, regression: Array) -> tuple[Array, Array]:
    """The location (°E) and strength (°C) of each El Niño winter's warmest point on the equator."""
    east, centre = winters(te), winters(tc)
    warm = is_el_nino(east, centre)
    sea = ~np.isnan(regression).any(axis=1)
    intercept, by_east, by_centre = regression[sea].T
    profiles = intercept + np.outer(east[warm], by_east) + np.outer(centre[warm], by_centre)
    return longitudes[sea][profiles.argmax(axis=1)], profiles.max(axis=1)


def is_el_nino(east: Array, centre: Array) -> NDArray[np.bool_]:
    return np.maximum(east, centre) > EVENT_THRESHOLD_C


def _pairs(happened: NDArray[np.bool_]) -> int:
    """Pairs of consecutive winters, without overlap: runs of 2, 3, 4 and 5 count 1, 1, 2 and 2."""
    edges = np.flatnonzero(np.diff(happened, prepend=False, append=False))
    return int(np.sum((edges[1::2] - edges[::2]) // 2))


@dataclass(frozen=True)
class Diversity:
    location: Array
    strength: Array
    eastern_excess_c: float = -math.inf
    """How much stronger the eastern events are."""
    density_ratios: Array | None = None
    """The simulated density at each observed event, over the least that counts as covering it."""

    @property
    def coverage(self) -> float:
        return 0.0 if self.density_ratios is None else float(np.mean(self.density_ratios >= 1))

    def ordering(self) -> float:
        return float(np.clip(np.nan_to_num(self.eastern_excess_c / FULL_ORDERING_C), 0, 1))

    def score(self) -> float:
        return round((self.ordering() + self.coverage) / 2, 3)

    def margin(self) -> float:
        """How much more another sample could score by its ordering. With few events on one side, a lot."""
        east = int(np.sum(self.location >= EAST_FROM_DEGREES))
        west, gain = len(self.location) - east, 1 - self.ordering()
        if min(east, west) >= MIN_EVENTS:
            error_c = float(self.strength.std()) * math.sqrt(1 / east + 1 / west)
            gain = min(gain, MARGIN_STANDARD_ERRORS * error_c / FULL_ORDERING_C)
        return gain / 2

    def details(self, references: References) -> dict[str, Any]:
        return {
            "model": _drawn(self.location, self.strength),
            "observed": _drawn(references.event_location, references.event_strength),
            "ordering": self.ordering(),
            "coverage": self.coverage,
        }


def _drawn(location: Array, strength: Array) -> dict[str, Array]:
    return {"location": location[:DRAWN_EVENTS], "strength": strength[:DRAWN_EVENTS]}


def event_diversity(te: Array, tc: Array, references: References) -> Diversity:
    location, strength = el_nino_peaks(te, tc, references.longitudes, references.regression)
    if len(location) < MIN_EVENTS:
        return Diversity(location, strength)
    east = location >= EAST_FROM_DEGREES
    is_one_sided = east.all() or not east.any()
    excess = -math.inf if is_one_sided else float(strength[east].mean() - strength[~east].mean())
    observed = np.array([references.event_location, references.event_strength])
    return Diversity(location, strength, excess, _density_ratios(np.array([location, strength]), observed))


def _density_ratios(simulated: Array, observed: Array) -> Array | None:
    """By `scipy.stats.gaussian_kde`'s estimate, whose import takes as long as all the scoring of a run.

    None if the simulated events are too alike to have a density.
    """
    mean, spread = simulated.mean(axis=1, keepdims=True), simulated.std(axis=1, keepdims=True) + 1e-9
    model, seen = (simulated - mean) / spread, (observed - mean) / spread
    if not (np.ptp(simulated, axis=1).all() and np.isfinite(model).all()):
        return None
    try:
        bandwidth = np.linalg.cholesky(np.cov(model)) * model.shape[1] ** (-1 / 6)  # Scott's
    except np.linalg.LinAlgError:
        return None
    whitening = np.linalg.inv(bandwidth)
    centres, points = whitening @ model, whitening @ seen

    def density(at: Array) -> Array:
        squares = sum((row[:, None] - others) ** 2 for row, others in zip(at, centres, strict=True))
        kernels: Array = np.exp(-0.5 * squares).sum(axis=1)
        return kernels

    ratios: Array = density(points) / np.percentile(density(centres), COVERAGE_PERCENTILE)
    return ratios
