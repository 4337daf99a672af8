"""The published scores the obvious way: one process, step by step, with SciPy's kernel estimates.

It shares no code with the graders, so it is both their check and the yardstick for their speed.
"""

import numpy as np
from scipy.stats import gaussian_kde

SCALE = np.array([7.5, 7.5, 150, 1.5, 5])


def plain_scores(model, references, offset=0):
    assert np.isfinite(run(model, np.zeros((5, 1)), 0.0, 6000, np.random.default_rng(0), offset)).all()
    path = run(model, np.zeros((5, 1)), 0.0, 276_000, np.random.default_rng(0), 0)
    months = by_month(path, 27_600)[2400:]
    groups = statistics_groups(months[:, 1], months[:, 0], references, offset)
    scores = {
        "statistics": 0.5 * np.mean(list(groups.values())) + 0.5 * min(groups.values()),
        "dynamics": dynamics(model, references.indices[:420], offset),
        "prediction": prediction(model, references.indices, offset),
    }
    return {"composite": np.dot([0.3, 0.3, 0.4], list(scores.values())), **scores}


def run(model, state, t, steps, rng, offset):
    path = np.empty((steps + 1, *state.shape))
    path[0] = state
    for n in range(steps):
        path[n + 1] = state = model.step(state, 0.1, t + offset, rng)
        t += 0.1
    return path


def by_month(path, count):
    return np.array([path[10 * m - 5 : 10 * m + 5].mean(axis=(0, 2)) for m in range(1, count + 1)])


def statistics_groups(te, tc, references, offset):
    k = -offset % 12
    curves = {
        "distribution": lambda x: gaussian_kde(x)(np.linspace(-4, 4.5, 120)),
        "seasonal_variance": lambda x: np.array([x[m::12].var() for m in range(12)]),
        "autocorrelation": lambda x: np.array(
            [np.mean((x[:-lag] - x.mean()) * (x[lag:] - x.mean())) / x.var() for lag in range(1, 37)]
        ),
    }
    groups = {}
    for name, curve in curves.items():
        scores = []
        for series, record in ((te, references.long_te), (tc, references.long_tc)):
            mu, seen = np.mean([curve(part) for part in np.split(series, 30)], axis=0), curve(record)
            mu = np.roll(mu, k if name == "seasonal_variance" else 0)
            near = np.exp(-0.5 * ((mu - seen) / (0.35 * seen.std())) ** 2)
            weights = mu + seen if name == "distribution" else None
            scores.append(max(0, np.corrcoef(mu, seen)[0, 1]) * np.average(near, weights=weights))
        groups[name] = np.mean(scores)
    blocks = [counts(*(np.roll(x[852 * b : 852 * (b + 1)], k) for x in (te, tc))) for b in range(29)]
    groups["event_frequency"] = np.mean(
        [
            np.exp(-0.5 * ((np.mean([block[kind] for block in blocks]) - seen) / (0.2 * seen)) ** 2)
            for kind, seen in references.event_counts.items()
        ]
    )
    return groups | {"event_diversity": diversity(np.roll(te, k), np.roll(tc, k), references)}


def each_winter(te, tc):
    for december in range(11, len(te) - 2, 12):
        yield december, te[december : december + 3].mean(), tc[december : december + 3].mean()


def counts(te, tc):
    found = dict.fromkeys(["EN", "EP", "CP", "EX", "MYEN", "LN", "MYLN"], 0)
    unpaired = None
    for december, east, centre in each_winter(te, tc):
        kind = "EN" if max(east, centre) > 0.5 else "LN" if min(east, centre) < -0.5 else None
        found["EX"] += int(te[december - 8 : december + 4].max() >= 2.5)
        if kind:
            found[kind] += 1
            found["MY" + kind] += kind == unpaired
        if kind == "EN":
            found["EP" if east > centre else "CP"] += 1
        unpaired = None if kind == unpaired else kind
    return found


def diversity(te, tc, references):
    sea = ~np.isnan(references.regression).any(axis=1)
    profiles = [references.regression[sea] @ [1, e, c] for _, e, c in each_winter(te, tc) if max(e, c) > 0.5]
    if len(profiles) < 10:
        return 0.0
    events = np.array([[references.longitudes[sea][p.argmax()], p.max()] for p in profiles])
    east = events[:, 0] >= 210
    both_sides = 0 < east.sum() < len(east)
    ordering = np.clip((events[east, 1].mean() - events[~east, 1].mean()) / 0.5, 0, 1) if both_sides else 0
    seen = np.column_stack([references.event_location, references.event_strength])
    seen, events = (((x - events.mean(axis=0)) / (events.std(axis=0) + 1e-9)).T for x in (seen, events))
    try:
        kde = gaussian_kde(events)
        coverage = np.mean(kde(seen) >= np.percentile(kde(events), 5))
    except np.linalg.LinAlgError:
        coverage = 0
    return round(float(ordering + coverage) / 2, 3)


def dynamics(model, y, offset):
    skills = []
    for shown, hidden in (([0, 1], [2, 3, 4]), ([2, 3, 4], [0, 1])):
        rng, t, stored = np.random.default_rng(0), 0.0, []
        x = y[0][:, None] + 0.1 * SCALE[:, None] * rng.standard_normal((5, 500))
        for month in y:
            for _ in range(10):
                x = model.step(x.copy(), 0.1, t + offset, rng)
                t += 0.1
            e = 0.05 * SCALE[shown, None] * rng.standard_normal((len(shown), 500))
            s = x[shown] - x[shown].mean(axis=1, keepdims=True)
            gain = np.linalg.inv(s @ s.T + e @ e.T) @ (month[shown, None] + e - x[shown])
            stored.append(x)
            stored[-4:] = [z + (z @ s.T) @ gain for z in stored[-4:]]
            x = stored[-1]
        errors = (np.mean(stored, axis=2) - y)[24:, hidden]
        skills += list(np.clip(1 - np.mean(errors**2, axis=0) / y[24:, hidden].var(axis=0), 0, 1))
    return np.mean(skills)


def prediction(model, y, offset):
    members = [np.tile(y[420 + i][:, None], 50) for i in range(108)]
    paths = (
        run(model, x, 1.0 + i % 12, 125, np.random.default_rng(i), offset) for i, x in enumerate(members)
    )
    forecasts = np.array([by_month(path, 12) for path in paths])
    score = 0
    for v in (0, 1):
        targets = np.array([y[421 + i : 433 + i, v] for i in range(108)])
        ours, still = (forecasts[:, :, v] - targets) ** 2, (y[420:528, v, None] - targets) ** 2
        big = np.abs(targets) > targets.std()
        score += 0.35 * np.clip(1 - np.sqrt(ours.mean(0)).mean() / np.sqrt(still.mean(0)).mean(), 0, 1)
        score += 0.15 * np.clip(1 - np.sqrt(ours[big].mean() / still[big].mean()), 0, 1) * (big.sum() >= 10)
    return score
