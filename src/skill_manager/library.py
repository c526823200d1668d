"""A library on disk: immutable objects named by their hash, and skill records that point to them."""

import difflib
import hashlib
import json
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.numpy
from filelock import FileLock
from pydantic import BaseModel

from pspl_data.errors import PsplError
from pspl_data.files import write_atomically
from pspl_data.names import check_name, fold
from pspl_data.signature import Strict
from pspl_policy.config import BaseInfo
from skill_manager.skill import Digest, Skill

FORMAT = 1
SHIPPED_BASE = Path(__file__).with_name("small_base.safetensors")
UNTAUGHT = "base"
"""Not a skill's name: it stands for the base alone."""

_MANIFEST = "library.json"
_Record = TypeVar("_Record", bound=BaseModel)


class Manifest(Strict):
    format: int
    base: Digest


class Library:
    def __init__(self, folder: Path) -> None:
        if not (folder / _MANIFEST).is_file():
            raise PsplError(f"{folder} is not a library: make one with `pspl init` or `pspl pretrain`")
        self.folder = folder
        self.base = _parse(Manifest, (folder / _MANIFEST).read_bytes(), folder / _MANIFEST).base
        path = self.object(self.base)
        with safetensors.safe_open(path, "numpy") as file:
            self.info = _parse(BaseInfo, file.metadata()["pspl"].encode(), path)

    @classmethod
    def create(cls, folder: Path, base: bytes) -> "Library":
        """A new library of a base file's content. It exists only once its manifest, written last, does."""
        require_vacant(folder)
        digest = _store(folder, base)
        with safetensors.safe_open(_object_path(folder, digest), "numpy") as file:
            info, texts = BaseInfo.model_validate_json(file.metadata()["pspl"]), file.get_tensor("texts")
        for entry, text in zip(info.skills, texts, strict=True):
            weights = _store(folder, safetensors.numpy.save({"text": text}))
            skill = Skill(
                **entry.model_dump(), version=1, strategy="pretrained", base=digest, weights=weights
            )
            _write_record(folder, skill)
        write_atomically(folder / _MANIFEST, Manifest(format=FORMAT, base=digest).model_dump_json().encode())
        return cls(folder)

    def object(self, digest: str) -> Path:
        """The file of a stored object, verified."""
        path = _object_path(self.folder, digest)
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            raise PsplError(f"the library's file {path} is missing or damaged: restore it from a backup")
        return path

    def store(self, content: bytes) -> str:
        return _store(self.folder, content)

    def publish(self, skill: Skill) -> Skill:
        """Make `skill`, whose objects are stored, the newest version of its name, in one rename."""
        with FileLock(self.folder / ".lock"):
            published = skill.model_copy(update={"version": self._newest(skill.name) + 1})
            _write_record(self.folder, published)
        return published

    def skills(self) -> list[Skill]:
        """The newest version of each skill, by name."""
        return [self._read(name) for name in self._names()]

    def find(self, text: str) -> Skill:
        """The skill with this name or instruction. Text that is merely similar never picks one."""
        wanted = fold(text[:1000])
        if wanted in self._names():
            return self._read(wanted)
        skills = self.skills()
        matches = [skill for skill in skills if fold(skill.instruction) == wanted]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise PsplError(f"{text!r} is the instruction of {', '.join(s.name for s in matches)}: name one")

        def likeness(skill: Skill) -> float:
            return max(
                difflib.SequenceMatcher(None, wanted, fold(t)).ratio()
                for t in (skill.name, skill.instruction)
            )

        nearest = ", ".join(skill.name for skill in sorted(skills, key=likeness, reverse=True)[:3])
        raise PsplError(f"unknown skill {text[:80]!r}; the nearest in this library are {nearest}")

    def _names(self) -> list[str]:
        return sorted({path.parent.name for path in self.folder.glob("skills/*/[0-9]*.json")})

    def _newest(self, name: str) -> int:
        records = (self.folder / "skills" / name).glob("*.json")
        return max((int(path.stem) for path in records if path.stem.isdecimal()), default=0)

    def _read(self, name: str) -> Skill:
        path = self.folder / "skills" / name / f"{self._newest(name)}.json"
        skill = _parse(Skill, path.read_bytes(), path)
        if skill.base != self.base:
            raise PsplError(f"the skill {name} was taught on another base than this library's")
        return skill


def check_skill_name(name: str) -> str:
    if name == UNTAUGHT:
        raise PsplError(f"the name {UNTAUGHT!r} stands for the untaught base: choose another")
    return check_name(name)


def require_vacant(folder: Path) -> None:
    """Refuse a folder that holds anything but the remains of an unfinished library."""
    if (folder / _MANIFEST).exists():
        raise PsplError(f"{folder} is a library already, and its base never changes: choose a new folder")
    if folder.exists() and not (folder.is_dir() and all(map(_is_remnant, folder.iterdir()))):
        raise PsplError(f"{folder} is not an empty folder")


def _is_remnant(path: Path) -> bool:
    if path.name == "skills":  # a taught skill means a real library that has lost its manifest
        return all(b'"pretrained"' in record.read_bytes() for record in path.glob("*/*.json"))
    return path.name == "objects" or path.name.startswith(".")


def _object_path(folder: Path, digest: str) -> Path:
    return folder / "objects" / f"{digest}.safetensors"


def _store(folder: Path, content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    write_atomically(_object_path(folder, digest), content)
    return digest


def _write_record(folder: Path, skill: Skill) -> None:
    path = folder / "skills" / check_skill_name(skill.name) / f"{skill.version}.json"
    write_atomically(path, skill.model_dump_json(indent=2).encode())


def _parse(kind: type[_Record], content: bytes, path: Path) -> _Record:
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise PsplError(f"{path} has format {fields['format']}: upgrade PSPL to open it")
        return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise PsplError(f"the library's file {path} is damaged: {error}") from error
