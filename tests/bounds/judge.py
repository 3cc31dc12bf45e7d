"""Calls judge.c, which holds results to their truths as the harness does."""

import ctypes
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SAMEBITS", ROOT / "build" / "samebits")).resolve().parent
GRADES = ("wide", "stepwise", "narrow")

sys.path.insert(0, str(ROOT / "python"))
library = ctypes.CDLL(str(BUILD / "tests" / "bounds" / "judge.so"))


class Verdict(ctypes.Structure):
    _fields_ = [(name, ctypes.c_double) for name in ("share", "together", "distance", "blind")]

    @property
    def used(self):
        """The largest share of any limit. Above 1, the result fails."""
        return max(self.share, self.together)


def verdicts(truth, address, dtype):
    """One for each grade, of the packed result at `address`. `dtype` is the case's."""
    found = (Verdict * len(GRADES))()
    output = truth.output.dtype.replace("bool", "u8")
    pointers = map(ctypes.c_void_p, (truth.address, address))
    library.judge_derived(dtype.encode(), output.encode(), *pointers, found)
    return found


def grade_of(outputs):
    """The tightest grade that passes by default and that all outputs meet, given their verdicts.
    Otherwise it is "wrong", or "far" for a result that is within its bounds but over 5% off."""
    for i, grade in enumerate(GRADES[:2]):
        if all(found[i].used <= 1 for found in outputs):
            return grade if all(found[i].distance <= 1 for found in outputs) else "far"
    return "wrong"
