"""Files that appear whole or not at all."""

import os
import uuid
from pathlib import Path


def publish(temporary: Path, path: Path) -> None:
    """Flush `temporary` to disk and rename it to `path`, so that a power cut leaves no half file."""
    _sync(temporary)
    temporary.replace(path)
    _sync(path.parent)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.write_bytes(content)
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
