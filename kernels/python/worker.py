"""What samebits runs, with the user's interpreter, as a worker for Python plugins.

usage: worker.py LIBRARY PROGRAM [GIVEN FILE]...
"""

import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path

HERE = __file__.rpartition("/")[0]


class Uncached(SourceFileLoader):
    def set_data(self, *args: object, **options: object) -> None:
        """Writes no bytecode."""


def own_finder(folder: str) -> FileFinder:
    """Nothing is written into the installation, but the user's packages keep their caches."""
    if not Path(folder).resolve().is_relative_to(Path(HERE).resolve()):
        raise ImportError(folder)
    return FileFinder(folder, (Uncached, SOURCE_SUFFIXES))


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("samebits: Python plugins need Python 3.9 or later, not " + sys.executable)
    sys.path_hooks.insert(0, own_finder)
    sys.path_importer_cache.clear()
    # This folder shadows none of the user's imports.
    sys.path = [HERE] + [folder for folder in sys.path if folder != HERE]
    from samebits_bridge.serve import serve

    sys.path.remove(HERE)
    library, program, *plugins = sys.argv[1:]
    del sys.argv[1:]
    sys.exit(serve(library, program, dict(zip(plugins[::2], plugins[1::2]))))  # noqa: B905
