import numpy as np
import pytest

from sciproctor.graders.enso.events import count_events, el_nino_peaks


def with_winters(*values):
    """A series that is 0 but for these winters."""
    series = np.zeros(12 * (len(values) + 1))
    for winter, value in enumerate(values):
        series[12 * winter + 11 : 12 * winter + 14] = value
    return series


def test_each_winter_is_of_the_type_that_the_rules_say():
    te = with_winters(1.0, 0.2, 0.5, -0.9, -0.6, 0.0, -0.5, 0.75, 3.0)
    tc = with_winters(0.2, 0.9, 0.5, 0.6, 0.0, -0.6, -0.5, 0.75, 1.0)
    #                 EP   CP   none CP   LN   LN    none  CP    EP and extreme
    assert count_events(te, tc) == {"EN": 5, "EP": 2, "CP": 3, "EX": 1, "MYEN": 2, "LN": 2, "MYLN": 1}


@pytest.mark.parametrize(("length", "pairs"), [(1, 0), (2, 1), (3, 1), (4, 2), (5, 2)])
def test_runs_of_winters_pair_up_without_overlap(length, pairs):
    series = with_winters(*[1] * length, *[-1] * length)
    counts = count_events(series, series)
    assert (counts["MYEN"], counts["MYLN"]) == (pairs, pairs)


@pytest.mark.parametrize(("months", "extremes"), [([2], 0), ([3], 1), ([3, 14], 1), ([14, 15], 2), ([27], 0)])
def test_an_extreme_belongs_to_the_winter_between_april_and_march(months, extremes):
    te = np.zeros(36)
    te[months] = 2.5
    assert count_events(te, np.zeros(36))["EX"] == extremes


def test_a_peak_is_the_warmest_point_over_the_sea():
    regression = np.array([[0.1, 0, 1], [9, np.nan, 9], [0, 1, 0]])
    peaks = el_nino_peaks(with_winters(2, 0, 0), with_winters(1, 0, 1), np.array([170, 200, 250]), regression)
    np.testing.assert_allclose(peaks, [[250, 170], [2, 1.1]])
