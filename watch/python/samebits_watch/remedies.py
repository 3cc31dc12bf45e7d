"""What to do about an op whose results vary."""

from __future__ import annotations

import torch

from . import settings
from .replay import Replay, Variation

MODE = "torch.use_deterministic_algorithms(True)"
# By a part of the op's name, for those that PyTorch's deterministic mode may refuse.
ALTERNATIVES = {
    "adaptive_avg_pool": "Use avg_pool with windows that do not overlap, or mean().",
    "adaptive_max_pool": "Use max_pool with windows that do not overlap, or amax().",
    "attention": "Choose another backend with torch.nn.attention.sdpa_kernel.",
    "bincount": "Without weights it counts in integers, which is exact.",
    "ctc_loss": "Compute this loss on the CPU.",
    "grid_sampler": "Gather the corners by indexing, which has a deterministic gradient.",
    "nll_loss2d": 'Use reduction="none", and take the mean afterwards.',
    "pad": "Build the padding with torch.cat and flip.",
    "upsample": f"Under {MODE}, interpolate() takes a deterministic route for some modes.",
}


def try_deterministic_mode(replay: Replay, found: Variation) -> str:
    """The mode is named as the remedy only if it is seen to work."""
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    enabled = torch.are_deterministic_algorithms_enabled()
    # The public function would also import the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=False)
    try:
        if replay.compare() is not None:
            return f"It varies under {MODE} too."
    except RuntimeError as error:
        refused = "does not have a deterministic implementation" in str(error)
        return "PyTorch has no deterministic kernel for it." if refused else ""
    finally:
        torch._C._set_deterministic_algorithms(enabled, warn_only=warn_only)
    # An op that seldom varies may have agreed by chance.
    verb = "Call" if 2 * found.differing_runs >= settings.REPEATS else "Try"
    return f"{verb} {MODE}: under it, all {settings.REPEATS} runs agreed."


def remedy_for(replay: Replay, found: Variation, alone: bool) -> str:
    """The mode is the whole process's, so it is tried only if no other thread calls ops."""
    op = replay.form.op
    tried = try_deterministic_mode(replay, found) if alone else f"Try {MODE}."
    if tried.startswith("Call"):
        return tried
    others = [text for part, text in ALTERNATIVES.items() if part in op.short]
    if op.custom:
        others = ["Look in the op for atomic additions, races, or state that it keeps."]
    return " ".join([tried, *others[:1]]).strip()
