"""A GLM estimate for each event or condition, with the same variance whatever its duration.

Each event has a model of its own, with one more regressor for all other events (Mumford et al. 2012), so no
label plays a part. The variance of a plain coefficient depends on the event's duration and on its neighbours.
Those often differ by outcome, and a classifier can then read the outcome from pure noise.
"""

import warnings

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, Floats, Rows
from ...errors import optional
from .events import PEAK

SHORTEST = 1.0  # seconds: a briefer event evokes a response as large as one of this duration
RESPONSE = 12.0  # seconds from an event's end until only the undershoot is left
HRF_SECONDS = 32.0
VOXELS_AT_ONCE = 4096
AR_COEFFICIENTS = np.linspace(-0.5, 0.95, 30)


def equalised_estimates(weights: Floats, basis: Floats, run: NDArray[np.float32]) -> NDArray[np.float32]:
    """A run's estimates, [events, voxels], from the weights and the nuisance basis that `estimated` gives.

    Weights of unit length give all estimates one variance only in white noise. Autocorrelated noise has more
    power at the low frequencies that long events are estimated from. So each estimate is also divided by the
    root of the power that its voxel has at its frequencies, relative to that voxel's mean power.
    """
    gains = np.abs(np.fft.fft(weights, norm="ortho")) ** 2
    # Removing the nuisance distorts the spectrum. Each voxel's power is corrected by as much as that of
    # the AR(1) noise which is left with the nearest autocorrelation.
    true, distorted = _ar_spectra(basis)
    corrections = (gains @ true) / (gains @ distorted)
    shares_kept = distorted.sum(0) / true.sum(0)
    correlations = _autocorrelation(distorted)
    estimates = np.empty((len(weights), run.shape[1]), np.float32)
    for start in range(0, run.shape[1], VOXELS_AT_ONCE):
        voxels = slice(start, start + VOXELS_AT_ONCE)
        residuals = run[:, voxels].astype(np.float64)
        residuals -= residuals.mean(0)
        residuals -= basis @ (basis.T @ residuals)
        spectra = np.abs(np.fft.fft(residuals, axis=0, norm="ortho")) ** 2
        nearest = np.abs(_autocorrelation(spectra) - correlations[:, None]).argmin(0)
        power = (gains @ spectra) * corrections[:, nearest]
        mean_power = spectra.mean(0) / shares_kept[nearest]
        estimates[:, voxels] = (weights @ residuals) * np.sqrt(mean_power / np.where(power > 0, power, 1))
    return estimates


def _ar_spectra(basis: Floats) -> tuple[Floats, Floats]:
    """The spectra of AR(1) noise, [frequencies, coefficients], before and after the basis is removed."""
    cosines = np.cos(2 * np.pi * np.fft.fftfreq(len(basis)))[:, None]
    spectra = 1 / (1 + AR_COEFFICIENTS**2 - 2 * AR_COEFFICIENTS * cosines)
    transformed = np.fft.fft(basis, axis=0, norm="ortho")
    removal = np.eye(len(basis)) - transformed @ transformed.conj().T
    return spectra, np.abs(removal) ** 2 @ spectra


def _autocorrelation(spectra: Floats) -> Floats:
    """At a lag of one volume, for each column."""
    cosines, total = np.cos(2 * np.pi * np.fft.fftfreq(len(spectra))), spectra.sum(0)
    return np.asarray(cosines @ spectra / np.where(total > 0, total, 1))


def estimated(
    onsets: Floats, durations: Floats, times: Floats, confounds: Floats, censored: Flags | None = None
) -> tuple[Rows, Floats, Floats]:
    """The events that can be estimated, their weights on the volumes, and a basis of the nuisance regressors.

    Each event's weights have length 1, and are orthogonal to the basis. `confounds` must hold a column for
    each volume that is `censored`.
    """
    regressors = responses(onsets, durations, times)
    total, basis = regressors.sum(0), nuisance_basis(np.column_stack([times, confounds]))
    weights = {
        event: _unit_weights(regressors[event], (total - regressors[event])[None], basis)
        for event in np.flatnonzero(_shown(regressors, onsets, durations, times, censored)).tolist()
    }
    return *_stacked(weights, len(times)), basis


def estimated_conditions(
    conditions: list[Rows],
    onsets: Floats,
    durations: Floats,
    times: Floats,
    confounds: Floats,
    censored: Flags,
) -> tuple[Rows, Floats, Floats]:
    """As `estimated`, but from one model with a regressor for each condition, which is a set of events."""
    by_event = responses(onsets, durations, times)
    shown = _shown(by_event, onsets, durations, times, censored)
    regressors = np.array([by_event[events].sum(0) for events in conditions])
    basis = nuisance_basis(np.column_stack([times, confounds]))
    weights = {
        at: _unit_weights(regressors[at], np.delete(regressors, at, axis=0), basis)
        for at, events in enumerate(conditions)
        if shown[events].any()
    }
    return *_stacked(weights, len(times)), basis


def _shown(
    regressors: Floats, onsets: Floats, durations: Floats, times: Floats, censored: Flags | None
) -> Flags:
    """For each event, whether volumes were taken during its response, and censoring left most of that."""
    sampled = ((times > onsets[:, None]) & (times < (onsets + durations)[:, None] + RESPONSE)).any(1)
    if censored is not None:
        sampled &= (regressors[:, censored] ** 2).sum(1) <= (regressors[:, ~censored] ** 2).sum(1)
    return np.asarray(sampled & _inside(onsets, durations, times))


def _unit_weights(own: Floats, others: Floats, basis: Floats) -> Floats | None:
    """The weights of a regressor's coefficient, at length 1. They are what the other regressors and the
    nuisance leave of it, so there are none if those explain it."""
    size = np.linalg.norm(own)
    own, others = (each - (each @ basis) @ basis.T for each in (own, others))
    _, sizes, directions = np.linalg.svd(others, full_matrices=False)
    directions = directions[sizes > 1e-8 * size]
    own = own - (directions @ own) @ directions
    length = np.linalg.norm(own)
    return own / length if length > 1e-6 * size else None


def _stacked(weights: dict[int, Floats | None], volumes: int) -> tuple[Rows, Floats]:
    found = {at: each for at, each in weights.items() if each is not None}
    return np.array(list(found), np.int64), np.reshape(list(found.values()), (len(found), volumes))


def responses(onsets: Floats, durations: Floats, times: Floats) -> Floats:
    """Each event convolved with Glover's response, [events, volumes].

    nilearn's own convolution stretches the response unless the times are evenly spaced.
    """
    glm = optional("nilearn.glm.first_level", "neuro", "A GLM for each trial")
    step = np.cumsum(glm.glover_hrf(1.0, oversampling=100, time_length=HRF_SECONDS))
    seconds = np.linspace(0, HRF_SECONDS, len(step))
    widths = np.maximum(durations, SHORTEST)
    since = times - (onsets - (widths - durations) / 2)[:, None]
    return np.asarray(np.interp(since, seconds, step) - np.interp(since - widths[:, None], seconds, step))


def nuisance_basis(regressors: Floats) -> Floats:
    """Orthonormal columns that span a constant and the regressors."""
    centred = regressors - regressors.mean(0)
    scaled = np.column_stack([np.ones(len(centred)), centred / np.maximum(centred.std(0), 1e-30)])
    basis, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(basis[:, sizes > 1e-8 * sizes[0]])


def _inside(onsets: Floats, durations: Floats, times: Floats) -> NDArray[np.bool_]:
    return np.asarray((onsets + durations > times[0] - PEAK) & (onsets < times[-1] - PEAK))


def unscaled(onsets: Floats, durations: Floats, times: Floats, confounds: Floats) -> tuple[Rows, Floats]:
    """The events, and the weights that give their plain coefficients, for models that were trained on those.

    The times must be evenly spaced.
    """
    glm = optional("nilearn.glm.first_level", "neuro", "A GLM for each trial")
    events = np.flatnonzero(_inside(onsets, durations, times))
    regressors = np.zeros((len(onsets), len(times)))
    for regressor, onset, duration in zip(regressors, onsets, durations, strict=True):
        with warnings.catch_warnings(action="ignore"):  # about events before the first volume
            regressor[:] = glm.compute_regressor(
                [[onset - times[0]], [duration], [1]], "glover", times - times[0]
            )[0][:, 0]
    others = regressors.sum(0) - regressors
    nuisance = np.column_stack([np.ones(len(times)), times - times.mean(), confounds])
    weights = [np.linalg.pinv(np.column_stack([regressors[at], others[at], nuisance]))[0] for at in events]
    return events, np.reshape(weights, (len(events), len(times)))
