"""A fit as one file, without pickle or training rows. docs/saving.md describes the format."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping

from grpgmc.families import FAMILIES
from grpgmc.inputs.state import expect
from grpgmc.options import Names
from grpgmc.record import Record
from grpgmc.storage.archive import Archive, write_archive
from grpgmc.storage.migration import migrated
from grpgmc.storage.reading import read_record
from grpgmc.storage.writing import FORMAT, VERSION, describe

# What zipfile, json, numpy and our own checks raise on bytes that are not what they should be.
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    SyntaxError,
    RuntimeError,
    EOFError,
    OSError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def write(record: Record, path: str | os.PathLike[str]) -> None:
    """Save a record whose degrees of freedom are known."""
    family = record.family
    if type(FAMILIES.get(family.name)) is not type(family):
        raise ValueError(
            f"A file names its family and holds no code, so a fit of {type(family).__name__} could "
            "not be opened. Give that class a name of its own, and add it to "
            f"grpgmc.families.FAMILIES under that name, before saving and before loading."
        )
    write_archive(*describe(record), os.fspath(path))


def read(path: str | os.PathLike[str], env: Names | None = None) -> Record:
    """Open a saved record. ``env`` holds the user's functions that its formula calls."""
    if env is not None and not isinstance(env, Mapping):
        raise TypeError(f"env must be a dict of names, but is of type {type(env).__name__}.")
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            archive = Archive(file)
            header = archive.header()
            if header["format"] != FORMAT or expect(header["version"], int) < 1:
                raise ValueError("it names another format")
            is_readable = header["version"] <= VERSION
            if is_readable and (family := expect(header["family"], str)) in FAMILIES:
                return read_record(migrated(header), archive, env)
        except _DAMAGE as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{name!r} is damaged, or is not a fit that grpgmc saved: "
                f"{reason.rstrip('.') or 'it ends early'}. Copy it or save the fit again."
            ) from None
    if is_readable:
        raise ValueError(
            f"{name!r} is a fit of the family {family!r}, which is not in "
            "grpgmc.families.FAMILIES. Add it there first, or upgrade grpgmc."
        )
    raise ValueError(
        f"{name!r} is in version {header['version']} of the file format, from a newer grpgmc; "
        f"this one reads up to version {VERSION}. Upgrade grpgmc."
    )
