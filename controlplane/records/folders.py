"""Finds the manifests under a folder."""

import os
from collections.abc import Iterator
from os.path import realpath
from pathlib import Path
from typing import NoReturn

from controlplane.documents import quoted
from controlplane.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")


def files_under(folder: Path) -> Iterator[Path]:
    """In the order of their paths, each once. Hidden names are passed over, as .git and a mounted ConfigMap's ..data.

    A folder that cannot be read is an error, since `--prune` would delete the records in it. A broken link may
    have led to such a folder, so it is listed whatever its name, and reading it fails.
    """
    seen = set()
    for root, folders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        # `Path.resolve` would raise for a link that leads back to itself.
        seen.add(realpath(root))
        folders[:] = sorted(one for one in folders if one[0] != "." and realpath(Path(root, one)) not in seen)
        for path in (Path(root, name) for name in sorted(files) if name[0] != "."):
            broken = not os.path.exists(path)  # noqa: PTH110 - pathlib raises for a place that may not be entered.
            if (broken or path.suffix.lower() in SUFFIXES) and realpath(path) not in seen:
                seen.add(realpath(path))
                yield path


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"Cannot read {quoted(str(error.filename), limit=300)}: {error.strerror}. Check its permissions.")
