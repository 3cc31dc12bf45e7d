"""Telling the user's own code from that of installed packages."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path
from types import ModuleType

PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def members_of(module: object) -> dict[str, object]:
    """Asking a lazy module for an attribute, even for __dict__, could import it."""
    return object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}


def file_of(name: str) -> Path | None:
    file = members_of(sys.modules.get(name)).get("__file__")
    return Path(file).resolve() if isinstance(file, str) else None


def is_installed_file(file: Path, home: Path) -> bool:
    """The files of an editable install stay where the user wrote them."""
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    if file.is_relative_to(home) and not standard.is_relative_to(home):
        return not PACKAGE_FOLDERS.isdisjoint(file.relative_to(home).parts)
    return file.is_relative_to(standard) or not PACKAGE_FOLDERS.isdisjoint(file.parts)


def is_installed(module: str, home: Path) -> bool:
    """An editable package may keep its compiled modules among the installed ones."""
    package = module.partition(".")[0]
    files = [file for file in (file_of(module), file_of(package)) if file is not None]
    if not files:
        return package in sys.builtin_module_names
    return all(is_installed_file(file, home) for file in files)


def holders(value: object) -> list[str]:
    """The names of the modules that have this very object as a global."""
    return [
        name
        for name, module in list(sys.modules.items())
        if any(member is value for member in list(members_of(module).values()))
    ]


def installed_package(value: object, home: Path) -> str | None:
    """The installed package that this is from, or None if it is the user's own. `home` is the
    plugin's folder.

    A partial, a decorated function or an object may give a library as its __module__. It is the
    user's all the same, unless an installed module offers that very object."""
    defined_in = getattr(value, "__module__", None)
    if isinstance(defined_in, str) and file_of(defined_in) and not is_installed(defined_in, home):
        return None
    packages = [name.partition(".")[0] for name in holders(value) if is_installed(name, home)]
    if isinstance(defined_in, str) and defined_in.partition(".")[0].lstrip("_") in packages:
        return defined_in.partition(".")[0].lstrip("_")
    return packages[0] if packages else None
