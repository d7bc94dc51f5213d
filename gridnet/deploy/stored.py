"""The small JSON files in which deployment remembers things."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from gridnet.deploy.errors import DeployError

T = TypeVar("T")


def load(file: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise DeployError(f"{file} is damaged, or from a newer gridnet ({error}): remove it") from None


def save(file: Path, content: object) -> None:
    """Readers see the old content or the new, never a part."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.{os.getpid()}.draft")
    draft.write_bytes(msgspec.json.encode(content))
    draft.replace(file)
