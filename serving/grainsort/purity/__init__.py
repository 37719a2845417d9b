"""From a lot's counts to its purity, grade and alarms. Pure NumPy, with no I/O."""

from grainsort.purity.assessment import Assessment
from grainsort.purity.terms import Terms

__all__ = ["Assessment", "Terms"]
