from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import gaussian_kde

from sciproctor.graders.enso.events import Diversity, event_diversity, winters
from sciproctor.graders.enso.free_run import long_run
from sciproctor.graders.enso.statistics import MARGIN, Statistics, mean_counts, score_statistics
from sciproctor.graders.enso.submission import Submission
from sciproctor.tasks.enso.yardsticks import REFERENCE
from tests.support.plain_grading import statistics_groups


@pytest.fixture
def run():
    """2,100 years of TE and TC, with seasons."""
    east, centre = lfilter([1], [1, -1.5, 0.6], np.random.default_rng(0).standard_normal((2, 25_200)))
    seasons = 1 + 0.2 * np.cos(np.arange(25_200) * np.pi / 6)
    return 0.24 * east * seasons, 0.1 * (east + centre)


@pytest.mark.slow
async def test_the_reference_has_the_published_event_frequency(options, references):
    run = await long_run(Submission.read(REFERENCE, options), 0)
    found = score_statistics(run.te, run.tc, 0, references)
    assert found.groups["event_frequency"] == pytest.approx(0.76591508, abs=1e-8)
    totals = {kind: round(29 * mean) for kind, mean in mean_counts(run.te, run.tc, 0).items()}
    assert totals == {"EN": 722, "EP": 433, "CP": 289, "EX": 82, "MYEN": 170, "LN": 774, "MYLN": 181}


@pytest.mark.parametrize("offset", [0, -1, 17])
def test_each_group_agrees_with_the_obvious_computation(run, references, offset):
    expected = statistics_groups(*run, references, offset)
    found = score_statistics(*run, offset, references)
    assert found.groups == pytest.approx(expected, abs=1e-12)
    assert found.details["peaks"]["ordering"] > 0 and 0 < found.details["peaks"]["coverage"] < 1
    assert found.score == pytest.approx((np.mean(list(expected.values())) + min(expected.values())) / 2)


def test_a_run_that_is_the_long_record_itself_has_its_very_curves(run, references):
    te, tc = (series[: 840 * 4] for series in run)
    long = replace(references, long_te=te, long_tc=tc, event_counts=mean_counts(te, tc, 0))
    groups = score_statistics(te, tc, 0, long).groups
    assert list(groups.values())[:4] == pytest.approx([1] * 4)


@pytest.mark.parametrize("factor", [0.0, 1e200])
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_a_flat_or_enormous_run_scores_0_and_never_nan(run, references, factor, level):
    groups = score_statistics(*(level + factor * series for series in run), 0, references).groups
    assert [groups[name] for name in ("distribution", "seasonal_variance", "autocorrelation")] == [0, 0, 0]
    assert all(0 <= value <= 1 for value in groups.values())


def test_too_few_events_or_all_in_one_place_have_no_diversity(run, references):
    te, tc = run
    assert event_diversity(te[:240], tc[:240], references).score() == 0
    one_place = replace(
        references, longitudes=references.longitudes[:1], regression=references.regression[:1]
    )
    assert event_diversity(te, tc, one_place).score() == 0


@pytest.mark.parametrize("years", [50, 300, 2100])
def test_the_density_of_events_is_scipy_s(run, references, years):
    found = event_diversity(*(series[: 12 * years] for series in run), references)
    density = gaussian_kde(events := np.array([found.location, found.strength]))
    expected = density([references.event_location, references.event_strength]) / np.percentile(
        density(events), 5
    )
    np.testing.assert_allclose(found.density_ratios, expected, rtol=1e-10)


def test_no_winter_spans_two_members():
    members = np.zeros((2, 24))
    members[0, -1] = members[1, :2] = 9
    members[1, 11:14] = 3
    assert winters(members).tolist() == [0, 3]


def test_the_margin_allows_for_an_ordering_that_rests_on_a_few_events():
    def margin(eastern):
        location = np.where(np.arange(700) < eastern, 240.0, 180.0)
        diversity = Diversity(location, np.random.default_rng(0).normal(1, 0.3, 700), 0.0)
        return Statistics({"other": 0.9, "event_diversity": 0.3}, {}, diversity.margin()).margin

    assert margin(0) == margin(3) > margin(30) > margin(350) > MARGIN
    assert margin(3) > 0.375  # the gain if those events happened to be strong
