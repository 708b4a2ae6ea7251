"""The shrunk estimator: pulling each leaf's fit toward its parent's composition.

See "The shrunk estimator" in docs/mathematics.md. The constants were chosen on Rhode Island.
"""

from ...core import Floats
from ...core.compiled import lean_kernel
from .family import Family

# The four parts of a guess's variance.
_FLOOR = 0.02  # keeps it above zero
_CLUSTERING = 3  # times the guess: chance, among people who come in households
_SPREAD = 0.3  # of the guess, as a standard deviation: real differences between neighbours
_MISFIT = 0.5  # of its squared distance from the first fit: lets go of a child that differs


@lean_kernel
def add_guesses(family: Family, fitted: Floats) -> None:
    """Merge the guesses into the family's measurements of single cells."""
    everyone = 0.0
    for s in range(len(family.parent)):
        everyone += family.parent[s]
    for c in range(family.children):
        total = 0.0
        for s in range(len(family.parent)):
            total += fitted[s, c]
        for s in range(len(family.parent)):
            guess = total * family.parent[s] / everyone
            misfit = _MISFIT * (fitted[s, c] - guess) ** 2
            variance = _FLOOR + _CLUSTERING * guess + (_SPREAD * guess) ** 2 + misfit
            family.precision[s, c] += 1 / variance
            change = guess - family.answer[s, c]
            family.answer[s, c] += change / (variance * family.precision[s, c])
