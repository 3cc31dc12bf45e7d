"""`samebits watch` puts this folder first on PYTHONPATH, so Python runs this file as it starts.

Any Python that the program starts reads it, so it is written for old ones too.
"""

# ruff: noqa: PTH100, PTH112, PTH120
import os
import sys


def start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    if sys.version_info >= (3, 9) and os.path.isdir(os.environ.get("SAMEBITS_WATCH_DIR", "")):
        import samebits_watch

        samebits_watch.wait_for_torch()
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]

    # The module that this one hid takes its place.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


start()
