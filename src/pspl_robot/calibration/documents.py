"""Reading the JSON files of a calibration, and naming what is wrong with them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pspl_data.errors import PsplError

MAX_FILE_BYTES = 2_000_000
_FAULTS_SHOWN = 5


def read_json(path: Path) -> Any:
    """The document in `path`, in UTF-8, -16 or -32, with or without a byte-order mark."""
    if not path.is_file():
        raise PsplError(f"{path} is not a file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PsplError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PsplError(f"{path} is not valid JSON: {error}") from error


def read_versioned(path: Path, version: int) -> Any:
    document = read_json(path)
    if not isinstance(document, dict) or "format" not in document:
        raise PsplError(f"{path} names no format")
    if document["format"] != version:
        raise PsplError(f"{path} has format {document['format']!r:.20}, but this release reads {version}")
    return document


@contextmanager
def validating(subject: str) -> Iterator[None]:
    """Turn a record's refusal of its fields into a `PsplError` about `subject`."""
    try:
        yield
    except ValidationError as error:
        faults = [(".".join(map(str, e["loc"])), e["msg"]) for e in error.errors()[:_FAULTS_SHOWN]]
        text = "; ".join(f"{field}: {fault}" if field else fault for field, fault in faults)
        raise PsplError(f"{subject} is invalid: {text}") from error
