"""Integer noise: the discrete Gaussian, the two-sided geometric, and sums of either.

Every draw inverts the distribution's own cumulative probabilities, so nothing continuous is
rounded, and the same random bits give similar draws at similar scales (common random numbers).
The probabilities are 64-bit floats and the generators are not cryptographic: this suits
simulation, and is not hardened for protecting a real release.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..core import InputError, Seed, as_generator, kernel
from ..core.compiled import lean_kernel

MAX_SD = 1e6
_REACH = {"gaussian": 9.0, "geometric": 38.0}  # scales beyond which the mass is under 2**-53
_GUIDE = 1024


@dataclass(frozen=True)
class Noise:
    """The sum of ``terms`` independent draws from one integer distribution.

    For ``"gaussian"``, P(k) is proportional to exp(-k^2 / (2 scale^2)).
    For ``"geometric"``, it is proportional to exp(-|k| / scale).
    """

    kind: Literal["gaussian", "geometric"]
    scale: float
    terms: int = 1

    def __post_init__(self) -> None:
        if not 0 < self.scale * math.sqrt(self.terms) <= MAX_SD:
            raise InputError(
                f"the scale of noise must be positive and at most {MAX_SD:,.0f}, not "
                f"{self.scale * math.sqrt(self.terms):.6g}: use a larger budget or share"
            )

    @property
    def variance(self) -> float:
        """The variance of the discrete distribution, which is below the continuous one's."""
        if self.kind == "geometric":
            return self.terms * 2 * math.exp(-1 / self.scale) / math.expm1(-1 / self.scale) ** 2
        if self.scale > 10:
            return self.terms * self.scale**2
        mass = self._one_term()
        return self.terms * 2 * float(mass @ np.arange(len(mass)) ** 2)

    def mass(self) -> NDArray[np.float64]:
        """P(0), P(1), P(2), ... as far as a draw can reach. P(-k) equals P(k)."""
        one = self._one_term()
        if self.terms == 1:
            return one
        reach = len(one) + math.ceil(_REACH["gaussian"] * math.sqrt(self.variance))
        size = 1 << (2 * reach).bit_length()
        spectrum = 2 * np.fft.rfft(one, size).real - one[0]
        summed = np.fft.irfft(spectrum**self.terms, size)[:reach]
        return np.asarray(np.maximum(summed, 0), dtype=np.float64)

    def table(self) -> NDArray[np.float64]:
        """What ``quantile`` reads: a guide of starting points, then P(|draw| <= k) for each k."""
        mass = self.mass()
        cumulative = 2 * np.cumsum(mass) - mass[0]
        cumulative /= cumulative[-1]
        guide = np.searchsorted(cumulative, np.arange(_GUIDE) / _GUIDE, side="right")
        return np.concatenate([guide, cumulative])

    def sample(self, size: int | tuple[int, ...], rng: Seed) -> NDArray[np.int64]:
        """Independent draws."""
        bits = as_generator(rng).integers(0, 2**64, size, dtype=np.uint64)
        return _quantiles(bits.ravel(), self.table()).reshape(bits.shape)

    def _one_term(self) -> NDArray[np.float64]:
        steps = np.arange(math.ceil(_REACH[self.kind] * self.scale) + 1) / self.scale
        weight = np.exp(-0.5 * steps**2 if self.kind == "gaussian" else -steps)
        return np.asarray(weight / (2 * weight.sum() - 1), dtype=np.float64)


@lean_kernel
def quantile(bits: np.uint64, tables: NDArray[np.float64], start: int) -> int:
    """The draw that 64 random bits select from the ``Noise.table`` at ``tables[start:]``."""
    uniform = np.int64(bits >> np.uint64(11)) * 2.0**-53
    size = int(tables[np.uint64(start) + (bits >> np.uint64(54))])
    size += int(tables[np.uint64(start + _GUIDE + size)] <= uniform)  # mostly the only step
    while tables[np.uint64(start + _GUIDE + size)] <= uniform:
        size += 1
    return size * (1 - 2 * int(np.int64(bits & np.uint64(1))))


@lean_kernel
def keyed_bits(key: np.uint64, counter: np.uint64) -> np.uint64:
    """64 random bits that depend on the key and the counter alone (the SplitMix64 stream)."""
    bits = key + counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _quantiles(bits: NDArray[np.uint64], table: NDArray[np.float64]) -> NDArray[np.int64]:
    draws = np.empty(len(bits), np.int64)
    for i in range(len(bits)):
        draws[i] = quantile(bits[i], table, 0)
    return draws


def discrete_gaussian(sigma2: float, size: int | tuple[int, ...], rng: Seed) -> NDArray[np.int64]:
    """Draws with P(k) proportional to exp(-k^2 / (2 sigma2))."""
    return Noise("gaussian", math.sqrt(sigma2)).sample(size, rng)


def geometric(scale: float, size: int | tuple[int, ...], rng: Seed) -> NDArray[np.int64]:
    """Two-sided geometric draws, with P(k) proportional to exp(-|k| / scale)."""
    return Noise("geometric", scale).sample(size, rng)
