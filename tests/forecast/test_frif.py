import numpy as np
import pytest

from gridcast.forecast.frif import denoised_before, fif, frif

TIME = np.arange(4000) / 4000
CHIRPS = [np.cos(2 * np.pi * rate * (TIME + TIME**2)) for rate in (100, 40)]


def miss(found, true):
    return np.linalg.norm((found - true)[400:-400]) / np.linalg.norm(true[400:-400])


def test_fif_separates_two_tones_from_a_trend():
    tones = [np.cos(2 * np.pi * rate * TIME) for rate in (100, 20)]
    signal = sum(tones) + 2 * TIME
    modes = fif(signal)
    assert max(miss(modes[0], tones[0]), miss(modes[1], tones[1])) < 0.05
    np.testing.assert_allclose(modes.sum(axis=0), signal, atol=1e-10)


def test_resampling_separates_chirps_that_fif_cannot():
    signal = sum(CHIRPS) + 2 * TIME
    modes = frif(signal, [4000 / (rate + 2 * rate * TIME) for rate in (100, 40)], delta=1e-6)
    assert max(miss(modes[0], CHIRPS[0]), miss(modes[1], CHIRPS[1])) < 0.01
    assert miss(frif(signal, delta=1e-6, most_modes=1)[0], CHIRPS[0]) < 0.05
    assert miss(fif(signal, delta=1e-6)[0], CHIRPS[0]) > 0.3


@pytest.mark.parametrize("decompose", [fif, frif])
def test_a_constant_has_no_modes(decompose):
    np.testing.assert_array_equal(decompose(np.full(50, 3.0)), np.full((1, 50), 3.0))


def test_causal_denoising_improves_the_newest_sample_and_knows_nothing_later():
    clean = np.sin(np.arange(600) / 8)
    noise = np.random.default_rng(0).normal(0, 0.2, 600)
    cuts = np.arange(256, 600)
    newest = np.array([denoised_before(clean + noise, cut)[-1] for cut in cuts]) - clean[cuts - 1]
    assert newest.std() < 0.9 * noise.std()
    assert abs(np.corrcoef(newest, noise[cuts])[0, 1]) < 0.15


def test_gaps_and_spikes_are_removed():
    series = np.sin(np.arange(300) / 8)
    series[200:205], series[250] = np.nan, 1e6
    assert np.abs(denoised_before(series, 300)).max() < 10
