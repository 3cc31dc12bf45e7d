"""What samebits runs, with the user's interpreter, as a worker for Python plugins.

usage: worker.py LIBRARY PROGRAM [GIVEN FILE]...
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("samebits: Python plugins need Python 3.9 or later, not " + sys.executable)
    # Nothing is written into the installation, and its folder shadows none of the user's imports.
    here = __file__.rpartition("/")[0]
    sys.path = [here] + [folder for folder in sys.path if folder != here]
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from samebits_bridge.serve import serve

    sys.dont_write_bytecode = caching
    sys.path.remove(here)
    library, program, *plugins = sys.argv[1:]
    del sys.argv[1:]
    sys.exit(serve(library, program, dict(zip(plugins[::2], plugins[1::2]))))  # noqa: B905
