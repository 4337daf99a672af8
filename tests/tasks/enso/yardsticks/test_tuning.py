"""The yardsticks' tuned code against NumPy's own draws, the printed equations and plain steps."""

from functools import partial

import numpy as np
import pytest

from sciproctor.graders.enso.inside.stepping import checked_step, clock, walk
from sciproctor.graders.enso.references import SCALES
from sciproctor.tasks.enso.yardsticks import REFERENCE
from tests.support.in_process import load

pytestmark = pytest.mark.slow
SCALE = np.array(SCALES)[:, None]


def printed_step(state, dt, t, rng):
    substeps = round(500 * dt)
    tc, te, h, u, tau = state / SCALE
    ds = dt / 2 / substeps
    for k, w in enumerate(np.sqrt(ds) * rng.standard_normal((5, substeps, len(u))).swapaxes(0, 1)):
        a = np.pi * ((t - 1) / 2 + k * ds) / 3
        s1, s2, s3 = np.sin([a, a + np.pi / 3, 2 * a + np.pi / 3])
        du = -0.13998544912 * u - 0.0427857411805 * tau + 4.98431422787e-05
        dh = -0.148061996968 * h - 0.0500779194423 * tc - 0.0456040749808 * te - 0.0792842368412 * tau
        dtc = 0.218314249808 * u + 0.42216948661 * h + 0.245516538205 * te + 0.156757297168 * tau
        dtc -= (0.406071888331 + 0.298873738257 * s1) * tc + (2.87209683462 + 1.11403445853 * s1) * tc**2
        dtc -= (14.5992483488 + 5.60332350924 * s1) * tc**3
        dte = 0.4446375841 * h - 0.274128026111 * tc + 0.197636043194 * tau
        dte -= (0.055319306278 + 0.359680073336 * s2 + 0.179149525529 * s3) * te
        gusts = 0.899858418603 * (np.tanh(4.5 * tc) + 1) * (1 + 0.25 * np.cos(a))
        u, h, tc, te, tau = (
            u + du * ds + 0.0309888938984 * w[0],
            h + (dh + 3.82303282352e-05) * ds + 0.0154862207803 * w[1],
            tc + (dtc + 0.0165737376013) * ds + 0.0309939817235 * w[2],
            te + (dte + 0.000101392091971) * ds + 0.0232457728546 * w[3],
            tau + (0.00445302845042 - 1.99422904731 * tau) * ds + gusts * w[4],
        )
    return np.array([tc, te, h, u, tau]) * SCALE


@pytest.mark.parametrize(("members", "size"), [(1, 0.1), (7, 0.1), (50, 0.1), (501, 1.5)])
@pytest.mark.parametrize(("dt", "t"), [(0.1, -1.0), (0.1, 27_599.9), (1, 5)])
def test_a_step_is_that_of_the_printed_equations(members, size, dt, t):
    state = size * SCALE * np.random.default_rng(1).standard_normal((5, members))
    found, expected = (
        step(state, dt, t, np.random.default_rng(2)) for step in (load(REFERENCE).step, printed_step)
    )
    assert np.abs((found - expected) / SCALE).max() < (1e-11 if t > 1000 else 1e-13)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937])
def test_the_draws_are_numpy_s_bit_for_bit_and_leave_the_generator_as_its_do(bits):
    from sciproctor.tasks.enso.yardsticks.reference.normals import standard_normal

    ours, theirs = (np.random.Generator(bits(5)) for _ in range(2))
    for shape in [(5, 50, 1), (5, 50, 8), (2001,), (5, 50, 8000)]:
        assert ours.random(dtype=np.float32) == theirs.random(dtype=np.float32)  # may keep half a word back
        draws = standard_normal(ours, shape)
        assert np.array_equal(draws, theirs.standard_normal(shape))
    assert draws.min() < -4 and draws.max() > 4  # both tails, which are drawn by another method
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("name", ["persistence", "lim", "cam-lim", "nonlinear", "reference"])
def test_a_yardstick_s_own_walk_takes_the_same_steps(twin, name):
    model, times = load(twin.yardsticks()[name]), clock(0.0, 600) - 1
    paths, draws = np.zeros((2, len(times), 5, 1)), []
    for through, path in zip((model.walk, partial(walk, checked_step(model))), paths, strict=True):
        last = through(0.1 * SCALE, times, rng := np.random.default_rng(0), path)
        assert np.array_equal(last, path[-1])
        draws.append(rng.random())
    assert np.abs((paths[0] - paths[1]) / SCALE).max() < 1e-14 and draws[0] == draws[1]
