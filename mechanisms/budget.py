"""Privacy-loss budgets, held as exact fractions."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from ..core import InputError, checks

Number = Fraction | int | float | str

DELTA = 1e-10
"""The delta at which the Bureau states its epsilons."""
PRECISION = 1.02
"""The ratio within which a search finds the least budget."""


def exact(value: Number) -> Fraction:
    """The fraction that a number spells: ``0.1`` is 1/10, and ``"104/4099"`` is itself."""
    try:
        if re.search(r"[eE][-+]?0*[1-9]\d\d", str(value)):  # its digits would take hours to spell
            raise ValueError(value)
        return Fraction(str(value))
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{value!r} is not a finite number or a fraction such as 1/3") from None


def exact_shares(shares: Mapping[str, Number], what: str = "shares") -> dict[str, Fraction]:
    """Shares of a budget as fractions, which must be non-negative and sum to exactly 1."""
    fractions = {name: exact(share) for name, share in shares.items()}
    for name, share in fractions.items():
        if share < 0:
            raise InputError(f"{what}: the share of {name!r} is negative ({share})")
    total = sum(fractions.values())
    if total != 1:
        raise InputError(f"{what} must sum to 1, but sum to {total} ({float(total):.6g})")
    return fractions


@dataclass(frozen=True, init=False, order=True)
class _Budget:
    value: Fraction

    def __init__(self, value: Number) -> None:
        fraction = exact(value)
        if fraction <= 0:
            raise InputError(f"{type(self).__name__.lower()} must be positive, not {value}")
        object.__setattr__(self, "value", fraction)

    def __float__(self) -> float:
        return float(self.value)

    def __mul__(self, share: Number) -> Self:
        return type(self)(self.value * exact(share))

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return type(self)(self.value + other.value)

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {float(self):.6g}"


class Epsilon(_Budget):
    """A budget under pure differential privacy. It cannot be added to or compared with a rho."""


class Rho(_Budget):
    """A budget under zero-concentrated differential privacy (zCDP)."""

    def epsilon(self, delta: float = DELTA) -> float:
        """The epsilon of the (epsilon, delta) guarantee that this rho implies.

        This is the bound of Canonne, Kamath and Steinke (2020), which the Bureau uses:
        delta = min over a > 1 of exp((a - 1)(a rho - epsilon)) (1 - 1/a)^a / (a - 1).
        """
        checks.fraction("delta", delta)
        excess = np.geomspace(1e-9, 1e12, 100_000)  # a - 1; every choice gives a valid bound
        spare = (-math.log(delta) - np.log1p(excess)) / excess
        return max(0.0, float(np.min((1 + excess) * float(self) + spare - np.log1p(1 / excess))))

    @classmethod
    def from_epsilon(cls, epsilon: float, delta: float = DELTA) -> Self:
        """The rho whose guarantee at ``delta`` is ``epsilon``."""
        from scipy.optimize import brentq

        target = float(Epsilon(epsilon))
        log_rho = brentq(
            lambda guess: cls(math.exp(guess)).epsilon(delta) - target, -80, math.log(target) + 5
        )
        return cls(math.exp(log_rho))


def least_budget(
    meets: Callable[[float], bool],
    failing: float,
    meeting: float,
    rounded: Callable[[float], float] = float,
) -> float:
    """Bisect, on a log scale, between a budget that fails a test and a larger one that meets it.

    The result meets the test, and is within `PRECISION` of a budget that fails.
    """
    while meeting / failing > PRECISION:
        middle = rounded(math.sqrt(failing * meeting))
        failing, meeting = (failing, middle) if meets(middle) else (middle, meeting)
    return meeting
