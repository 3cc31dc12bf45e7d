"""The truth of a user's reference, and the bounds that follow from its own steps.

The reference runs once, and each of its steps is repeated in f64 together with the errors that an
honest kernel can have at that point. docs/bounds.md gives the method. The C code does the judging.
"""

from .results import BadReference, Output, Signature, Stored, UnmodelledStep, leaves
from .run import evaluate, signature, tied_results
from .truth import Truth

__all__ = [
    "BadReference",
    "Output",
    "Signature",
    "Stored",
    "Truth",
    "UnmodelledStep",
    "evaluate",
    "leaves",
    "signature",
    "tied_results",
]
