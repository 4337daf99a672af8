"""How often does a 95% sampling interval hold the long-run value? Run as `python -m benchmarks.coverage`.

Each twin's hidden model simulates 200 fresh records. Three fixed models are scored on each by the grader's
own smoother, forecasts and resampling. The long-run value is the score on all the records together. The
models are linear and step a month at a time in this process, which is many times faster.
What they put out is kept in `--keep`, so that an interrupted measurement goes on where it stopped.
"""

import argparse
import asyncio
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sciproctor.core.files import cache_dir
from sciproctor.graders.calls import WorkerReply
from sciproctor.graders.enso import WEIGHTS, dynamics, prediction, statistics
from sciproctor.graders.enso.events import count_events, el_nino_peaks, event_diversity
from sciproctor.graders.enso.references import VARIABLES
from sciproctor.graders.enso.resampling import SCHEME
from sciproctor.record.sampling import Sampling, paired_interval
from sciproctor.tasks.base import load_task
from sciproctor.tasks.enso.data import truths, twin
from sciproctor.tasks.enso.data.long_twin import draw_long_world

WORLDS = ("twin:0", "twin:linear:0", "twin:multiplicative:0", "twin:nonlinear:0")
RECORD_YEARS = 70
SPARE_RECORDS = 30
"""To fit the models to, and to stand for the truth's free run."""
TARGET = (0.90, 0.975)
SMOOTHED = {"dynamics": dynamics.PUBLISHED_MONTHS, "dynamics_heldout": dynamics.HELD_OUT_MONTHS}
PAIRS = (("linear", "damped"), ("linear", "other linear"))
STATISTICS_RESAMPLES = 30


class MonthlyModel:
    """A linear model fitted to a table of months, which answers the grader's calls in place of a worker."""

    def __init__(self, table, *, coupled=True):
        angle = np.pi * np.arange(12) / 6
        seasons = np.column_stack([np.ones(12), np.cos(angle), np.sin(angle)])
        months, before, after = np.arange(len(table) - 1) % 12, table[:-1], table[1:]
        if coupled:
            inputs = (seasons[months, :, None] * before[:, None]).reshape(len(before), -1)
            weights = np.linalg.lstsq(inputs, after)[0].reshape(3, len(VARIABLES), -1)
            self.carry = np.einsum("mh,hji->mij", seasons, weights)
        else:
            self.carry = np.tile(np.diag((before * after).sum(axis=0) / (before**2).sum(axis=0)), (12, 1, 1))
        self.kick = np.linalg.cholesky(
            np.cov((after - np.einsum("nij,nj->ni", self.carry[months], before)).T)
        )
        self.rng = np.random.default_rng(0)

    def path(self, state, t, months):
        noise = self.kick @ self.rng.standard_normal((months, *state.shape))
        return np.array(
            [state := self.carry[(round(t) + k - 1) % 12] @ state + noise[k] for k in range(months)]
        )

    async def call(self, function, *, times, **given):
        if function == "advance":
            return WorkerReply(given | {"state": self.path(given["state"], times[0], 1)[0]})
        path = self.path(np.tile(given["starts"].T, given["members"]), times[0], prediction.LEADS)
        return WorkerReply({"months": path.mean(axis=2)[None], "members": path[None, :, given["rows"]]})


def simulate(world, records):
    """Fresh records of the world, end to end, as anomalies."""
    *kind, seed = world.split(":")[1:]
    rng = np.random.default_rng(2026)
    if kind:
        months = truths.simulate(draw_long_world(*kind, int(seed))[0], RECORD_YEARS, records, rng)
    else:
        months = twin.simulate(twin.draw_world(int(seed))[0], RECORD_YEARS * records, rng)
    years = months.reshape(-1, 12, len(VARIABLES))
    return {"months": (years - years.mean(axis=0)).reshape(-1, len(VARIABLES))}


def examine(model, indices):
    """What the model puts out in the tests that have an interval."""
    found = {"prediction": asyncio.run(prediction.forecast(model, indices, 0, 0))[0]}
    for name, months in SMOOTHED.items():
        found[name] = np.empty_like(indices[months])
        for shown in dynamics.SHOWN:
            hidden = [variable not in shown for variable in VARIABLES]
            estimates = asyncio.run(dynamics.smooth(model, indices[months], shown, 0, 0))
            found[name][:, hidden] = estimates[:, hidden]
    return found


def kept(file, make):
    if not file.exists():
        np.savez(file.with_suffix(".part.npz"), **make())
        file.with_suffix(".part.npz").rename(file)
    return dict(np.load(file))


def with_composite(scores):
    return {"composite": sum(WEIGHTS[name] * value for name, value in scores.items()), **scores}


def sampled(output, indices):
    """Each score on one record, with its sampling."""
    scores = {"prediction": prediction.score_prediction(output["prediction"], indices).score}
    resampled = {"prediction": prediction.resampled_prediction(output["prediction"], indices)}
    for name, months in SMOOTHED.items():
        pairs = list(zip(output[name].T, indices[months].T, strict=True))
        scores[name] = np.mean([dynamics.explained(*pair) for pair in pairs])
        resampled[name] = np.mean([dynamics.resampled_explained(*pair) for pair in pairs], axis=0)
    scores, resampled = with_composite(scores), with_composite(resampled)
    return {
        name: (score, Sampling.of(score, resampled[name].tolist(), SCHEME)) for name, score in scores.items()
    }


def long_run(outputs, records):
    """Each score on all the records together, written out anew from the published definitions."""
    parts, starts = [], prediction.starts(records[0])
    for name in prediction.SCORED:
        column = VARIABLES.index(name)
        observed = np.concatenate([prediction.targets(record, name) for record in records])
        model = (np.concatenate([each["prediction"][:, :, column] for each in outputs]) - observed) ** 2
        persistence = (records[:, starts, column].reshape(-1, 1) - observed) ** 2
        extreme = np.abs(observed) > observed.std()
        overall = np.sqrt(model.mean(axis=0)).sum() / np.sqrt(persistence.mean(axis=0)).sum()
        parts.append([1 - overall, 1 - np.sqrt(model[extreme].sum() / persistence[extreme].sum())])
    scores = {"prediction": np.clip(parts, 0, 1).mean(axis=0) @ list(prediction.WEIGHTS.values())}
    for name, months in SMOOTHED.items():
        estimates, observed = np.array([each[name] for each in outputs]), records[:, months]
        errors, observed = (each[:, dynamics.UNSCORED_MONTHS :] for each in (estimates - observed, observed))
        scores[name] = np.clip(1 - np.mean(errors**2, axis=(0, 1)) / observed.var(axis=(0, 1)), 0, 1).mean()
    return with_composite(scores)


def measure(months, count, folder):
    """For each score, and each model or pair of models, the long-run value and each record's interval."""
    records = months[: 12 * RECORD_YEARS * count].reshape(count, -1, len(VARIABLES))[:, -540:]
    first, second = months[-840:].reshape(2, 420, -1)
    models = {
        "linear": MonthlyModel(first),
        "other linear": MonthlyModel(second),
        "damped": MonthlyModel(first, coupled=False),
    }
    scored, truth = {}, {}
    for name, model in models.items():
        outputs = [
            kept(folder / f"{name} {number}.npz", partial(examine, model, record))
            for number, record in enumerate(records)
        ]
        scored[name] = [sampled(*pair) for pair in zip(outputs, records, strict=True)]
        truth[name] = long_run(outputs, records)
    found = {}
    for score in truth["linear"]:
        for name in models:
            intervals = [each[score][1].interval for each in scored[name]]
            found[score, name] = truth[name][score], intervals
        for one, other in PAIRS:
            pairs = [(a[score], b[score]) for a, b in zip(scored[one], scored[other], strict=True)]
            intervals = [paired_interval(b[0] - a[0], [a[1]], [b[1]]) for a, b in pairs]
            found[score, f"{other} less {one}"] = truth[other][score] - truth[one][score], intervals
    return found


def statistics_against(tc, te, details, diversity, references):
    """The statistics of the free run that left these `details`, against one record."""
    curves = statistics.density, statistics.seasonal_variance, statistics.autocorrelation
    groups = [diversity]
    for drawn, curve in zip(details["curves"].values(), curves, strict=True):
        score = partial(statistics.curve_score, weighted=curve is statistics.density)
        groups.append((score(drawn["TE"]["model"], curve(te)) + score(drawn["TC"]["model"], curve(tc))) / 2)
    counted = replace(references, event_counts={kind: max(n, 1) for kind, n in count_events(te, tc).items()})
    groups.append(statistics.frequency_score(details["event_counts"]["model"], counted))
    return (np.mean(groups) + min(groups)) / 2


def resampled_statistics(records, run, details, references):
    """For each record, the statistics against it and then against resamples of its blocks of three years."""
    rng, scores = np.random.default_rng(0), []
    for record in records:
        diversity = event_diversity(*run, observing(*record.T, references))
        covered, years = diversity.density_ratios >= 1, record.reshape(RECORD_YEARS, 12, 2)
        samples = [(years, covered)]
        for _ in range(STATISTICS_RESAMPLES):
            drawn = (rng.integers(RECORD_YEARS, size=(24, 1)) + np.arange(3)).ravel()[:RECORD_YEARS]
            samples.append((years[drawn % RECORD_YEARS], rng.choice(covered, len(covered))))
        for each, hit in samples:
            group = (diversity.ordering() + hit.mean()) / 2
            scores.append(statistics_against(*each.reshape(-1, 2).T, details, group, references))
    return {"scores": np.reshape(scores, (len(records), -1))}


def observing(tc, te, references):
    location, strength = el_nino_peaks(te, tc, references.longitudes, references.regression)
    peaks = {"event_location": location[:3000], "event_strength": strength[:3000]}
    return replace(
        references, long_te=te, long_tc=tc, event_counts=statistics.mean_counts(te, tc, 0), **peaks
    )


def try_statistics(world, months, count, folder):
    """Would blocks of three years give the statistics an interval? It is their score ± twice their sd."""
    records, references = months[: 12 * RECORD_YEARS * count, :2], load_task("enso", world).source.references
    whole = observing(*records.T, references)
    linear = MonthlyModel(months[-840:-420]).path(np.zeros((len(VARIABLES), 1)), 0, 25_200)[:, :, 0]
    for name, run in (("truth", months[-25_200:].T[1::-1]), ("linear", linear.T[1::-1])):
        found = statistics.score_statistics(*run, 0, whole)
        make = partial(resampled_statistics, records.reshape(count, -1, 2), run, found.details, references)
        scores = kept(folder / f"statistics of {name} on {count}.npz", make)["scores"]
        own, margin = scores[:, 0], 2 * scores[:, 1:].std(axis=1, ddof=1)
        print(
            f"  statistics, {name}: long-run {found.score:.3f}, on one record {own.mean():.3f} with sd "
            f"{own.std():.3f}, held {np.mean(abs(own - found.score) <= margin):.0%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=WORLDS)
    parser.add_argument("--records", type=int, default=200)
    parser.add_argument("--keep", type=Path, default=cache_dir() / "benchmarks" / "coverage")
    parser.add_argument("--statistics", action="store_true", help="also try an interval for the statistics")
    options = parser.parse_args()
    pooled = {}
    for world in options.worlds:
        folder = options.keep / f"{world} {options.records}"
        folder.mkdir(parents=True, exist_ok=True)
        make = partial(simulate, world, options.records + SPARE_RECORDS)
        months = kept(folder / "months.npz", make)["months"]
        print(world)
        for (score, name), (value, intervals) in measure(months, options.records, folder).items():
            low, high = np.transpose(intervals)
            held = np.mean((low <= value) & (value <= high))
            pooled.setdefault((score, "paired" if " less " in name else "single"), []).append(held)
            print(
                f"  {score}, {name}: long-run {value:.3f}, width {np.mean(high - low):.3f}, held {held:.1%}"
            )
        if options.statistics:
            try_statistics(world, months, options.records, folder)
    for (score, kind), shares in pooled.items():
        print(f"{score}, {kind}: {np.mean(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")
    return all(TARGET[0] <= np.mean(shares) <= TARGET[1] for shares in pooled.values())


if __name__ == "__main__":
    sys.exit(not main())
