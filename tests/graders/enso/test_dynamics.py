from functools import partial

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.signal import lfilter

from sciproctor.graders.enso.dynamics import SHOWN, explained, resampled_explained, smooth
from sciproctor.graders.enso.references import SCALES, VARIABLES
from sciproctor.graders.enso.submission import NotFinite
from sciproctor.record.sampling import Sampling
from tests.support.enso_models import DRIFT, NOISE, PLAIN


def kalman_smoother(record, rows, lag):
    """The exact fixed-lag smoother of the plain linear model, in units of the scales."""
    step = np.eye(5) + 0.1 * np.array(DRIFT)
    powers = [np.linalg.matrix_power(step, n) for n in range(11)]
    month_noise = sum(0.1 * power @ np.diag(np.square(NOISE)) @ power.T for power in powers[:10])
    size = 5 * (lag + 1)
    forward = np.eye(size, k=-5)
    forward[:5, :5] = powers[10]
    observe, rest = np.eye(size)[rows], np.zeros((size - 5, size - 5))
    mean, covariance = np.pad(record[0], (0, size - 5)), block_diag(0.1**2 * np.eye(5), rest)
    estimates = np.empty_like(record)
    for month, values in enumerate(record):
        mean, covariance = forward @ mean, forward @ covariance @ forward.T + block_diag(month_noise, rest)
        innovation = observe @ covariance @ observe.T + 0.05**2 * np.eye(len(rows))
        gain = covariance @ observe.T @ np.linalg.inv(innovation)
        mean, covariance = (
            mean + gain @ (values[rows] - observe @ mean),
            covariance - gain @ observe @ covariance,
        )
        for back in range(min(lag, month) + 1):
            estimates[month - back] = mean[5 * back : 5 * back + 5]
    return estimates


@pytest.mark.parametrize("shown", SHOWN)
async def test_on_a_linear_model_the_smoother_is_the_exact_kalman_smoother(submit, references, shown):
    record = references.indices[:200]
    found = await submit().run("it", partial(smooth, record=record, shown=shown, seed=0, offset=0))
    rows = [VARIABLES.index(name) for name in shown]

    def distance(lag):
        exact = kalman_smoother(record / SCALES, rows, lag) * SCALES
        return np.sqrt(np.mean((found - exact) ** 2, axis=0)) / record.std(axis=0)

    assert distance(lag=3).max() < 0.13  # the sampling error of 500 members
    assert distance(lag=3).mean() < 0.7 * distance(lag=0).mean()


async def test_a_model_has_one_generator_for_the_whole_test(submit, references):
    """So it may keep it, and what it spawns is new each time."""
    checks = """
        SEEN = {}
        ---
        assert SEEN.setdefault("rng", rng) is rng and rng.bit_generator.seed_seq.entropy == 3
        assert SEEN.setdefault(rng.spawn(1)[0].random(), t) == t
    """
    test = partial(smooth, record=references.indices[:3], shown=SHOWN[0], seed=3, offset=0)
    assert np.isfinite(await submit(checks).run("it", test)).all()


async def test_a_smoother_in_the_worker_gives_what_one_outside_does(submit, references):
    """Even if the model spawns generators, and returns the same array each time."""
    model = submit("""
        KEPT = np.empty((5, 500))
        ---
        x += f * dt + g * (rng.standard_normal((5, M)) + rng.spawn(1)[0].standard_normal((5, M)))
        return np.multiply(x, SCALE, out=KEPT)
    """)
    test = partial(smooth, record=references.indices[:9], shown=SHOWN[1], seed=2, offset=0)
    outside, inside = [await model.run("it", partial(test, at_once=at_once)) for at_once in (False, True)]
    np.testing.assert_allclose(inside, outside, rtol=0, atol=1e-11)  # the sandbox has a NumPy of its own


@pytest.mark.parametrize("at_once", [False, True])
async def test_the_model_sees_the_offset_in_t(submit, references, at_once):
    model = submit("assert t >= -1\nx[:] = np.inf if t > 4.85 else x")
    with pytest.raises(NotFinite, match="in month 6"):
        await model.run(
            "it",
            partial(smooth, record=references.indices, shown=SHOWN[0], seed=0, offset=-1, at_once=at_once),
        )


async def test_a_month_cannot_be_read_before_it_is_forecast(submit, references):
    """The worker's input holds nothing further while the model steps."""
    model = submit("import select\nassert not select.select([3], [], [], 0.002)[0]\n" + PLAIN)
    test = partial(smooth, record=references.indices[:5], shown=SHOWN[0], seed=0, offset=0)
    assert np.isfinite(await model.run("it", test)).all()


def test_skill_leaves_out_two_years_and_is_clipped():
    observed = np.tile([1.0, -1.0], 24)
    spoilt = np.where(np.arange(48) < 24, 99, observed / 2)
    assert [explained(x, observed) for x in (spoilt, -observed, 1e200 * observed)] == [0.75, 0, 0]


@pytest.mark.parametrize("months", [420, 144])
def test_the_interval_holds_the_long_run_skill_of_series_with_enso_s_memory(months):
    signal, error = lfilter([1], [1, -0.85], np.random.default_rng(0).standard_normal((2, 400, months)))
    held = []
    for estimate, observed in zip(signal + 0.6 * error, signal, strict=True):
        resampled = resampled_explained(estimate, observed).tolist()
        low, high = Sampling.of(explained(estimate, observed), resampled, "any").interval
        held.append(low <= 1 - 0.6**2 <= high)
    assert 0.9 <= np.mean(held) <= 0.98


@pytest.mark.parametrize(("factor", "expected"), [(1, 1), (1e200, 0)])
def test_a_perfect_or_enormous_estimate_is_so_in_every_resample(references, factor, expected):
    observed = references.indices[:420, 0]
    assert set(resampled_explained(factor * observed, observed)) == {expected}
