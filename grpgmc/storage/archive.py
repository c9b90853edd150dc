"""The container: a zip of one JSON header and .npy arrays."""

import io
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np

from grpgmc.checks import require
from grpgmc.inputs.state import expect

HEADER = "fit.json"
HEADER_LIMIT = 2**28  # Bytes, unpacked. JSON grows several times over when it is parsed.
TOTAL_LIMIT = 2**31
FLOAT = "<f8"
INTEGER = "<i8"
BOOLEAN = "|b1"


def write_archive(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], path: str) -> None:
    """Write the file. Its bytes depend on its contents alone, and not on the time."""
    members = {HEADER: json.dumps(header, allow_nan=False).encode()}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, array, (1, 0), allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    _check_sizes(len(members[HEADER]), sum(map(len, members.values())))
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


class Archive:
    """An open file. Nothing is unpacked beyond the size that it declares."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file)
        self._members = {member.filename: member for member in self._zip.infolist()}
        total = sum(member.file_size for member in self._members.values())
        _check_sizes(self._members[HEADER].file_size, total)

    def header(self) -> dict[str, Any]:
        """Return the JSON object."""
        return expect(json.loads(self._bytes(HEADER)), dict)

    def array(self, name: str, dtype: str, *shape: int | None) -> np.ndarray:
        """Return an array, which must have this type and shape. None is any length."""
        values = self._array(name, (dtype,))
        fits = values.ndim == len(shape) and all(
            wanted in (None, size) for size, wanted in zip(values.shape, shape, strict=True)
        )
        require(fits, f"{name} has shape {values.shape}, where {shape} is expected")
        return values

    def folder(self, name: str) -> dict[str, np.ndarray]:
        """Return all the arrays of numbers in a folder, by their names within it."""
        paths = (PurePosixPath(member) for member in self._members)
        stems = (path.stem for path in paths if path.parent.name == name)
        return {stem: self._array(f"{name}/{stem}", (FLOAT, INTEGER)) for stem in stems}

    def _array(self, name: str, dtypes: tuple[str, ...]) -> np.ndarray:
        stream = io.BytesIO(content := self._bytes(f"{name}.npy"))
        require(np.lib.format.read_magic(stream) == (1, 0), f"{name} is not in .npy version 1.0")
        shape, fortran, kind = np.lib.format.read_array_header_1_0(stream)
        require(kind.str in dtypes and not fortran, f"{name} is not {dtypes[0]} in C order")
        size = math.prod(shape) * kind.itemsize
        is_whole = min(shape, default=0) >= 0 and size == len(content) - stream.tell()
        require(is_whole, f"{name} does not have its declared size")
        values = np.frombuffer(content, kind, offset=stream.tell()).reshape(shape)
        return values.astype(kind.newbyteorder("="))

    def _bytes(self, name: str) -> bytes:
        member = self._members[name]
        plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(plain, f"{name} has an unknown compression")
        with self._zip.open(member) as stream:
            return stream.read(member.file_size)


def _check_sizes(header: int, total: int) -> None:
    for what, size, limit in ("names", header, HEADER_LIMIT), ("contents", total, TOTAL_LIMIT):
        if size > limit:
            raise ValueError(
                f"the fit's {what} take {size:,} bytes, and the limit for a file is {limit:,}"
            )


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """Give a new file that takes the place of ``path`` only once it is complete."""
    target = Path(os.path.realpath(path))  # A link keeps pointing to the fit.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path!r}: its directory does not exist.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path!r}: it is a directory or a device, not a file.")
    draft = target.with_name(f".grpgmc-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:  # Unlike tempfile, this leaves permissions to the umask.
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
