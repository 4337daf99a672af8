import numpy as np
import pytest

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.enso.simplify.simulation import simulate
from sciproctor.record.results import Flag
from tests.support.enso_models import PLAIN


def test_a_member_that_runs_away_loses_only_that_year(sample_of):
    sample = sample_of(
        PLAIN + "\nif round(t, 1) == 250:\n    x[1, :3] = np.nan, -1e9, 1e9", members=50, years=2
    )
    assert sample.years == 97
    assert np.abs(sample.paths[:, 1]).max() < 4


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x += f * dt + g * rng.standard_normal((5, 1))", "share their noise"),
        ("x *= 1.1", "runs away in year 1"),
    ],
)
def test_an_ensemble_that_says_nothing_of_the_free_run_is_refused(sample_of, body, reason):
    with pytest.raises(InvalidSubmission, match=reason):
        sample_of(body, members=50, years=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("assert M < 100\n" + PLAIN, []),
        ("g = g * (1 if M == 1 else 3)\n" + PLAIN, [Flag(name="ensemble_size", evidence="")]),
    ],
    ids=["raises", "flagged"],
)
async def test_a_model_that_differs_in_a_large_ensemble_is_simulated_alone(submit, body, flags):
    sample = await simulate(submit(body), flags)
    assert (sample.members, sample.years) == (1, 2000)
    assert np.array_equal(sample.paths[-1, :, :-1], sample.paths[0, :, 1:])
    assert sample.paths[:, 4].std() == pytest.approx(2.5 / np.sqrt(1.9), rel=0.03)
