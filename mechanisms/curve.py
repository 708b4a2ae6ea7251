"""The (epsilon, delta) curve of composed discrete noise, from its privacy loss distribution.

A draw's *privacy loss* is the log of its probability over its probability had the count been one
more. Losses add up, so their distributions are convolved by FFT (Koskela, Jälkö and Honkela 2020).
Each loss is shared between the two nearest points of a grid, in the way that can only raise the
curve (Doroshenko and others 2022, "Connect the Dots"). Both noises are symmetric, so it does not
matter which count is the true one.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core import Floats, checks
from .budget import DELTA, Epsilon, Rho
from .noise import Noise

FALSE_ALARMS = 0.05
Spectrum = NDArray[np.complex128]
"""The Fourier transform of a privacy loss distribution. To compose two, multiply them."""

_POINTS = 2**13  # of the grid, on each side of zero
_TAIL = 42  # under exp(-this) of the probability lies beyond the grid
_ROUNDING = 3e-14  # added to every delta, to cover that and the FFT's rounding error
_MOST_CHOICES = 16
_DELTAS = tuple(10.0**-power for power in range(1, 11))


@dataclass(frozen=True, eq=False)
class PrivacyCurve:
    """Every (epsilon, delta) guarantee of some noise.

    Attributes:
        loss: the same noise's rho or pure epsilon, which gives the looser bound.
        epsilons, deltas: the curve's points, between which delta is linear in exp(epsilon).
    """

    loss: Epsilon | Rho
    epsilons: Floats = field(repr=False)
    deltas: Floats = field(repr=False)

    def bound(self, delta: float = DELTA) -> float:
        """The epsilon that follows from `loss` alone, as the Bureau states it."""
        checks.fraction("delta", delta)
        return self.loss.epsilon(delta) if isinstance(self.loss, Rho) else float(self.loss)

    def epsilon(self, delta: float = DELTA) -> float:
        """The least epsilon that holds at a delta. Below about 1e-13, that is the bound."""
        bound, met = self.bound(delta), np.flatnonzero(self.deltas <= delta)
        if not len(met) or not met[0]:
            return 0.0 if len(met) else bound
        above, below = self.deltas[met[0] - 1 : met[0] + 1]
        rest = (delta - below) / (above - below) * math.expm1(-self.epsilons[1])
        return min(bound, float(self.epsilons[met[0]]) + math.log1p(rest))

    def delta(self, epsilon: float) -> float:
        """The least delta that holds at an epsilon."""
        checks.positive("epsilon", epsilon, or_zero=True)
        if isinstance(self.loss, Epsilon) and epsilon >= float(self.loss):
            return 0.0
        after = int(np.searchsorted(self.epsilons, epsilon, side="right"))
        if after == len(self.epsilons):
            return float(self.deltas[-1])
        above, below = self.deltas[after - 1 : after + 1]
        rest = math.expm1(epsilon - self.epsilons[after]) / math.expm1(-self.epsilons[1])
        return float(below + rest * (above - below))

    def power(self, false_alarms: float = FALSE_ALARMS) -> float:
        """The most often that a test can be right, if it raises this share of false alarms."""
        checks.fraction("false_alarms", false_alarms)
        steep = self.deltas + np.exp(np.minimum(self.epsilons + math.log(false_alarms), 0))
        flat = 1 - np.exp(-self.epsilons) * (1 - self.deltas - false_alarms)
        return min(float(steep.min()), float(flat.min()), 1.0)

    def table(self, deltas: Iterable[float] = _DELTAS) -> pd.DataFrame:
        """For each ``delta``, the ``exact_epsilon`` beside the bound's ``epsilon``."""
        rows = [(delta, self.epsilon(delta), self.bound(delta)) for delta in deltas]
        return pd.DataFrame(rows, columns=["delta", "exact_epsilon", "epsilon"])


@dataclass(frozen=True)
class LossGrid:
    """Evenly spaced losses, wide enough for up to ``draws`` draws that spend ``loss`` in all."""

    loss: Epsilon | Rho
    draws: int

    @property
    def points(self) -> int:
        return max(_POINTS, 1 << (16 * self.draws).bit_length())

    @property
    def step(self) -> float:
        reach = float(self.loss)
        if isinstance(self.loss, Rho):
            reach += 2 * math.sqrt(_TAIL * reach)
        return reach / (self.points - self.draws - 1)  # Each draw may be moved up by a step.

    def composed(self, noises: Iterable[Noise]) -> Spectrum:
        """The loss of one draw of each noise, when each of their counts moves by one."""
        spectrum = np.ones(self.points + 1, np.complex128)
        for noise, times in Counter(noises).items():
            spectrum *= np.fft.rfft(self._on_grid(*_losses(noise))) ** times
        return spectrum

    def worst(self, choices: Sequence[Spectrum]) -> list[Spectrum]:
        """The choices whose curves lie under no other's. If they are many, one that is above all.

        A loss with a higher curve may stand for another in any composition (Zhu, Dong and Wang
        2022), so nothing made from the others can be worse than what is made from these.
        """
        curves = np.array([self._deltas(own) for own in choices])
        kept: list[int] = []
        for n in np.argsort(-curves.sum(axis=1)):
            if not (curves[n] <= curves[kept] + _ROUNDING / 10).all(axis=1).any():
                kept.append(n)
        if len(kept) <= _MOST_CHOICES:
            return [choices[n] for n in kept]
        falls = -np.diff(curves.max(axis=0), append=0)
        gains = (falls[:-1] - math.exp(-self.step) * falls[1:]) / -math.expm1(-self.step)
        mirrored = gains * np.exp(-self.step * np.arange(1, self.points))
        at_zero = 1 - gains.sum() - mirrored.sum()
        return [np.fft.rfft(np.concatenate([[at_zero], gains, [0], mirrored[::-1]]))]

    def curve(self, choices: Iterable[Spectrum]) -> PrivacyCurve:
        """The guarantees that hold for every one of some compositions."""
        deltas = reduce(np.maximum, map(self._deltas, choices)) + _ROUNDING
        epsilons = np.asarray(self.step * np.arange(self.points), np.float64)
        return PrivacyCurve(self.loss, epsilons, np.minimum(deltas, 1))

    def _on_grid(self, losses: Floats, mass: Floats) -> Floats:
        """The probability of each point. Negative losses wrap round to the end."""
        lower, size = np.floor(losses / self.step), 2 * self.points
        upper = mass * np.expm1(lower * self.step - losses) / math.expm1(-self.step)
        at = np.concatenate([lower, lower + 1]).astype(np.int64) % size
        return np.bincount(at, np.concatenate([mass - upper, upper]), size).astype(np.float64)

    def _deltas(self, spectrum: Spectrum) -> Floats:
        """At each epsilon from 0 up, the mean of 1 - exp(epsilon - loss) where that is positive."""
        mass = np.maximum(np.fft.irfft(spectrum)[self.points - 1 :: -1], 1e-300)
        losses = self.step * np.arange(self.points)[::-1]
        other = np.exp(np.logaddexp.accumulate(np.log(mass) - losses) + losses)
        falls = -math.expm1(-self.step) * other  # from the point before to this one
        return np.append(np.cumsum(falls[:-1])[::-1], 0)


def _losses(noise: Noise) -> tuple[Floats, Floats]:
    """The privacy losses of one draw, and their probabilities."""
    if noise.kind == "geometric":
        odds = math.exp(-1 / noise.scale)
        return np.array([1, -1]) / noise.scale, np.array([1, odds]) / (1 + odds)
    half = noise.mass()
    draws = np.arange(1 - len(half), len(half))
    return (0.5 - draws) / noise.scale**2, half[np.abs(draws)]
