"""What samebits runs, with the user's interpreter, as a worker for Python plugins.

usage: worker.py LIBRARY PROGRAM work|define [GIVEN FILE]...
       worker.py LIBRARY PROGRAM import FOLDER OUT [BUILT_IN_OP]...
"""

import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

HERE = __file__.rpartition("/")[0]
DATA = Path(HERE).resolve().parents[1]
# A wheel keeps this file inside the package, under _prefix/share/samebits.
PACKAGE = DATA / "python/samebits" if (DATA / "python/samebits").is_dir() else DATA.parents[2]


class Uncached(SourceFileLoader):
    def set_data(self, *args: object, **options: object) -> None:
        """Writes no bytecode."""


def own_finder(folder: str) -> FileFinder:
    """Nothing is written into the installation, but the user's packages keep their caches."""
    if not any(map(Path(folder).resolve().is_relative_to, (DATA / "kernels/python", PACKAGE))):
        raise ImportError(folder)
    return FileFinder(folder, (Uncached, SOURCE_SUFFIXES))


def import_own_package() -> None:
    """`import samebits` in a plugin gives the package that belongs to this program, whatever the
    interpreter has installed. The folder around the package stays off the path."""
    file = str(PACKAGE / "__init__.py")
    spec = spec_from_file_location("samebits", file, loader=Uncached("samebits", file))
    assert spec is not None and spec.loader is not None
    for name in [name for name in sys.modules if name.partition(".")[0] == "samebits"]:
        del sys.modules[name]
    sys.modules["samebits"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["samebits"])


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("samebits: Python plugins need Python 3.9 or later, not " + sys.executable)
    sys.path_hooks.insert(0, own_finder)
    sys.path_importer_cache.clear()
    # This folder shadows none of the user's imports.
    sys.path = [folder for folder in sys.path if folder != HERE]
    import_own_package()
    library, program, job, *plugins = sys.argv[1:]
    del sys.argv[1:]
    if job == "import":
        from samebits.flashinfer_bench._command import main

        sys.exit(main(*plugins))
    from samebits._bridge.serve import define, serve

    files = dict(zip(plugins[::2], plugins[1::2]))  # noqa: B905
    sys.exit(define(library, files) if job == "define" else serve(library, program, files))
