"""Finds the manifests under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from controlplane.documents import quoted
from controlplane.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")


def files_under(folder: Path) -> Iterator[Path]:
    """In the order of their paths, each once. Hidden names are passed over, as .git and a mounted ConfigMap's ..data.

    A folder that cannot be read is an error, since `--prune` would delete the records in it.
    """
    seen = set()
    for root, folders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        seen.add(Path(root).resolve())
        folders[:] = sorted(one for one in folders if one[0] != "." and Path(root, one).resolve() not in seen)
        for path in (Path(root, name) for name in sorted(files) if name[0] != "."):
            if path.suffix.lower() in SUFFIXES and path.resolve() not in seen:
                seen.add(path.resolve())
                yield path


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"Cannot read {quoted(str(error.filename), limit=300)}: {error.strerror}. Check its permissions.")
