import numpy as np
import pytest

from sciproctor.graders.enso.inside.stepping import clock, monthly_means
from sciproctor.graders.enso.prediction import score_prediction


@pytest.mark.parametrize(("share", "score"), [(0, 1), (0.25, 0.75), (1, 0), (2, 0), (1e200, 0)])
def test_the_score_is_the_share_of_persistence_s_error_that_is_removed(references, share, score):
    starts = np.arange(420, 528)[:, None]
    targets, persistence = references.indices[starts + np.arange(1, 13)], references.indices[starts]
    forecasts = targets + share * (persistence - targets)
    assert score_prediction(forecasts, references.indices).score == pytest.approx(score)


def test_a_month_is_centred_on_its_whole_number_and_the_last_may_be_short():
    assert monthly_means(np.arange(31.0)[:, None])[:, 0].tolist() == [9.5, 19.5, 27.5]
    assert monthly_means(np.arange(26.0)[:, None])[:, 0].tolist() == [9.5, 19.5]


def test_the_clock_rounds_as_repeated_addition_does():
    t = 0.0
    assert clock(0.0, 276_000)[1:].tolist() == [t := t + 0.1 for _ in range(276_000)]
