"""The twin: a Pacific simulated by a hidden model, the reference equations with coefficients from a seed."""

import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from sciproctor.core.errors import InputError, ProctorError
from sciproctor.core.files import cache_dir
from sciproctor.core.trees import read_tree
from sciproctor.graders.enso.events import count_events, el_nino_peaks
from sciproctor.graders.enso.references import SCALES, Array, References
from sciproctor.tasks.enso.data.checksums import build_checked, record_sums, sums_file
from sciproctor.tasks.enso.data.datasets import SimulatedWorld
from sciproctor.tasks.enso.data.recipe import FIRST_YEAR, LAST_HELD_OUT_YEAR, TC, TE, anomalies, within
from sciproctor.tasks.enso.data.references import LONG_RECORD_MONTHS, read_references, write_references
from sciproctor.tasks.enso.data.standins import bump
from sciproctor.tasks.enso.yardsticks import REFERENCE
from sciproctor.tasks.enso.yardsticks.writing import cached

Params = dict[str, dict[str, float]]

WORLD_VERSION = 1  # changes whenever a seed would give another world
EQUATIONS = "475ad5e5"  # names the reference's in the cache, where a world stays as it was first drawn
WORLD_FIRST_YEAR = 1950
EVENT_YEARS = 71
SPIN_UP_YEARS = 10
SUBSTEPS_PER_MONTH = 50
MAX_DRAWS = 200

COEFFICIENT_SPREAD = 0.25  # each is multiplied by up to exp(±this)
PHASE_SPREAD = math.pi / 6  # a month of the annual cycle

MIN_EVENTS = 2
MAX_MEAN_C = 0.2  # the record is of anomalies, so a truth with a mean of its own would not fit it
SD_RANGES_C = ((0.45, 0.9), (0.65, 1.2))  # of TC and TE
RUNAWAY = 10  # in units of `SCALES`

_CARD = """# The twin's hidden model

The equations of the reference model (Zhang, Chen, Vialard and Fang 2024), with the coefficients and phases
that simulated this twin's record. Its score shows what the right equations earn.
"""


class Twin(SimulatedWorld):
    def __init__(self, seed: int) -> None:
        super().__init__(
            f"twin:{seed}", cache_dir() / "datasets" / f"twin-{seed}-v{WORLD_VERSION}-{EQUATIONS}"
        )
        self._seed = seed

    def provide_references(self) -> None:
        with suppress(OSError, InputError):
            if not sums_file(self.folder).stat().st_size:
                read_references(self.folder)  # kept if it reads, since another NumPy may draw another world
                record_sums(self.folder)
        build_checked(self.folder, self._build)

    def yardsticks(self) -> dict[str, Path]:
        """The truth has today's code, whichever release drew its coefficients."""
        truth = read_tree(super().yardsticks()["truth"])
        truth.files |= {
            name: code for name, code in read_tree(REFERENCE).files.items() if name.endswith(".py")
        }
        return {"truth": cached(truth)}

    def _build(self, folder: Path) -> None:
        params, references = draw_world(self._seed)
        write_references(folder, references)
        truth = read_tree(REFERENCE)
        truth.files |= {"params.json": json.dumps(params, indent=2).encode(), "model_card.md": _CARD.encode()}
        truth.write(folder / "truth")


def draw_world(seed: int) -> tuple[Params, References]:
    """Draw models until one makes a record that looks like ENSO and has every type of event."""
    rng = np.random.default_rng([WORLD_VERSION, seed])
    reference = json.loads((REFERENCE / "params.json").read_bytes())
    for _ in range(MAX_DRAWS):
        params = _vary(reference, rng)
        record = simulate(params, LAST_HELD_OUT_YEAR + 1 - WORLD_FIRST_YEAR, rng)
        if record is not None and is_enso_like(record):
            references = _observe(record, rng)
            if min(references.event_counts.values()) >= MIN_EVENTS:
                return params, references
    raise ProctorError(f"twin:{seed} found no usable world in {MAX_DRAWS} draws; choose another seed")


def simulate(params: Params, years: int, rng: np.random.Generator) -> Array | None:
    """Monthly means of the five variables from a January on, or None if the model runs away.

    These are the equations of the reference submission, which needs Numba, in plain Python.
    """
    u_, h_, c_, e_, w_ = (params[row] for row in ("u", "hW", "TC", "TE", "tau"))
    ds = 0.5 / SUBSTEPS_PER_MONTH  # the model's unit of time is two months
    seasons = _seasonal_coefficients(params)
    kicks = math.sqrt(ds) * np.array([row["noise"] for row in (c_, e_, h_, u_, w_)])
    tc = te = h = u = tau = 0.0
    means = []
    for _ in range(SPIN_UP_YEARS + years):
        states = []
        noise = (kicks * rng.standard_normal((len(seasons), 5))).tolist()
        for (linear, square, cube, growth, gusts), (nc, ne, nh, nu, nw) in zip(seasons, noise, strict=True):
            states.append((tc, te, h, u, tau))
            own = tc * (linear + tc * (square + tc * cube))
            dtc = c_["u"] * u + c_["hW"] * h + c_["TE"] * te + c_["tau"] * tau + own + c_["constant"]
            dte = e_["hW"] * h + e_["TC"] * tc + e_["tau"] * tau + growth * te + e_["constant"]
            dh = h_["hW"] * h + h_["TC"] * tc + h_["TE"] * te + h_["tau"] * tau + h_["constant"]
            du = u_["u"] * u + u_["tau"] * tau + u_["constant"]
            tau += (w_["tau"] * tau + w_["constant"]) * ds + gusts * (math.tanh(w_["noise_TC"] * tc) + 1) * nw
            tc, te, h, u = tc + dtc * ds + nc, te + dte * ds + ne, h + dh * ds + nh, u + du * ds + nu
        year = np.array(states)
        if not (np.abs(year) < RUNAWAY).all():
            return None
        means.append(year.reshape(12, SUBSTEPS_PER_MONTH, 5).mean(axis=1))
    record: Array = np.concatenate(means[SPIN_UP_YEARS:]) * SCALES
    return record


def _seasonal_coefficients(params: Params) -> list[list[float]]:
    """For each substep of a year. The angle is 0 in mid-January, half a month after the year starts."""
    c_, e_, phases = params["TC"], params["TE"], params["phases"]
    angle = 2 * np.pi * (np.arange(12 * SUBSTEPS_PER_MONTH) / SUBSTEPS_PER_MONTH - 0.5) / 12
    s1, s2, s3 = np.sin(angle + phases["s1"]), np.sin(angle + phases["s2"]), np.sin(2 * angle + phases["s3"])
    powers = [c_[term] + c_[f"{term}_s1"] * s1 for term in ("TC", "TC2", "TC3")]
    growth = e_["TE"] + e_["TE_s2"] * s2 + e_["TE_s3"] * s3
    gusts = 1 + params["tau"]["noise_c1"] * np.cos(angle + phases["c1"])
    table: list[list[float]] = np.column_stack([*powers, growth, gusts]).tolist()
    return table


def _vary(reference: Params, rng: np.random.Generator) -> Params:
    def varied(row: str, value: float) -> float:
        draw = rng.uniform(-1, 1)
        moved = (
            value + PHASE_SPREAD * draw if row == "phases" else value * math.exp(COEFFICIENT_SPREAD * draw)
        )
        return float(f"{moved:.6g}")

    return {
        row: {term: varied(row, value) for term, value in sorted(terms.items())}
        for row, terms in sorted(reference.items())
    }


def is_enso_like(record: Array) -> bool:
    """Unbiased, of the right size, with the two regions in step and a swing back within two years."""
    tc, te = record[:, 0], record[:, 1]
    sized = all(low < series.std() < high for series, (low, high) in zip((tc, te), SD_RANGES_C, strict=True))
    unbiased = max(abs(tc.mean()), abs(te.mean())) < MAX_MEAN_C
    in_step, swings = np.corrcoef(tc, te)[0, 1] > 0.5, np.corrcoef(te[24:], te[:-24])[0, 1] < 0
    return bool(sized and unbiased and in_step and swings)


def _observe(record: Array, rng: np.random.Generator) -> References:
    """The references of a world. Rounding keeps them the same on machines whose last digits differ."""
    record = anomalies(record, WORLD_FIRST_YEAR).round(4)
    tc, te = record[: 12 * EVENT_YEARS, 0], record[: 12 * EVENT_YEARS, 1]
    longitudes, regression = draw_sst_pattern(rng)
    location, strength = el_nino_peaks(te, tc, longitudes, regression)
    return References(
        indices=record[12 * (FIRST_YEAR - WORLD_FIRST_YEAR) :],
        long_te=te[:LONG_RECORD_MONTHS],
        long_tc=tc[:LONG_RECORD_MONTHS],
        event_counts=count_events(te, tc),
        event_strength=strength.round(8),
        event_location=location,
        longitudes=longitudes,
        regression=regression,
    )


def draw_sst_pattern(rng: np.random.Generator) -> tuple[Array, Array]:
    """An eastern and a central hump, mixed so that each pattern averages 1 in its box, 0 in the other."""
    longitudes = np.arange(120.5, 280)
    humps = np.column_stack(
        [
            bump(longitudes, rng.uniform(240, 255), rng.uniform(24, 32)),
            bump(longitudes, rng.uniform(180, 195), rng.uniform(22, 30)),
        ]
    )
    box_means = np.array([humps[within(longitudes, index.lon)].mean(axis=0) for index in (TE, TC)])
    return longitudes, np.pad(humps @ np.linalg.inv(box_means), ((0, 0), (1, 0))).round(4)
