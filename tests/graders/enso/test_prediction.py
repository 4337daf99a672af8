from functools import partial

import numpy as np
import pytest

from sciproctor.graders.enso.inside.stepping import clock, monthly_means
from sciproctor.graders.enso.prediction import forecast, resampled_prediction, score_prediction, starts
from sciproctor.graders.enso.resampling import Resamples


@pytest.mark.parametrize(("share", "score"), [(0, 1), (0.25, 0.75), (1, 0), (2, 0), (1e200, 0)])
def test_the_score_is_the_share_of_persistence_s_error_that_is_removed(references, share, score):
    rows = np.arange(420, 528)[:, None]
    targets, persistence = references.indices[rows + np.arange(1, 13)], references.indices[rows]
    forecasts = targets + share * (persistence - targets)
    assert score_prediction(forecasts, references.indices).score == pytest.approx(score)
    assert resampled_prediction(forecasts, references.indices) == pytest.approx(score)


def test_a_resample_is_scored_as_the_years_that_it_holds_would_be(references, monkeypatch):
    indices, weights = references.indices, Resamples.of_blocks(9, block=1).weights
    forecasts = indices[420:528, None] * 0.85 ** np.arange(1, 13)[:, None]
    monkeypatch.setattr(Resamples, "of_blocks", lambda items, block: Resamples(weights, widening=1.0))
    found = resampled_prediction(forecasts, indices)
    for number in range(5):
        drawn = np.repeat(np.arange(108), weights[1 + number].astype(int).repeat(12))
        monkeypatch.setattr("sciproctor.graders.enso.prediction.starts", lambda _, drawn=drawn: 420 + drawn)
        assert found[number] == pytest.approx(score_prediction(forecasts[drawn], indices).score)
    assert len(set(found[:5])) == 5


def test_a_long_record_starts_from_every_calendar_month_alike():
    months = starts(np.empty((420 + 12 * 201, 5)))
    assert np.bincount(months % 12).tolist() == [40] * 12


async def test_a_start_of_a_long_record_has_its_own_calendar_month(submit):
    """The step writes the month at which the forecast began into the state, and keeps it there."""
    model = submit("x[:] = np.where(x == 0, t / SCALE, x)")
    indices = np.zeros((420 + 12 * 52, 5))
    means, members = await model.run("it", partial(forecast, indices=indices, replicate=0, offset=0))
    assert means[:, -1, 0] == pytest.approx(starts(indices) % 12 + 1)
    assert members.mean(axis=-1) == pytest.approx(means[:, :, :2])


@pytest.mark.parametrize("years", [10, 52])
async def test_without_noise_the_estimated_forecasts_are_the_exact_ones(submit, years):
    model = submit("x += f * dt + 0.01 * math.sin(math.pi * t / 6)")
    indices = np.random.default_rng(0).standard_normal((420 + 12 * years, 5))
    test = partial(forecast, indices=indices, replicate=0, offset=-1)
    (exact, _), (estimated, _) = [await model.run("it", partial(test, estimated=e)) for e in (False, True)]
    np.testing.assert_allclose(estimated, exact, rtol=0, atol=1e-12)


def test_a_month_is_centred_on_its_whole_number_and_the_last_may_be_short():
    assert monthly_means(np.arange(31.0)[:, None])[:, 0].tolist() == [9.5, 19.5, 27.5]
    assert monthly_means(np.arange(26.0)[:, None])[:, 0].tolist() == [9.5, 19.5]


def test_the_clock_rounds_as_repeated_addition_does():
    t = 0.0
    assert clock(0.0, 276_000)[1:].tolist() == [t := t + 0.1 for _ in range(276_000)]
