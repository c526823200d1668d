"""`pspl init` and `pspl skills list`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from pspl_cli.command import Command, table
from skill_manager.library import SHIPPED_BASE, Library


@dataclass(frozen=True, kw_only=True)
class Init(Command):
    """Make a library from the shipped base, which is for the twin."""

    library: Annotated[Positional[Path], arg(metavar="LIBRARY")]
    """A new or empty folder."""

    def run(self) -> None:
        show_new(self, Library.create(self.library, SHIPPED_BASE.read_bytes()))


@dataclass(frozen=True, kw_only=True)
class ListSkills(Command):
    """List the newest version of each skill."""

    library: Path
    """The library's folder."""

    def run(self) -> None:
        rows = [skill.summary() for skill in Library(self.library).skills()]
        self.show(rows, table(rows) if rows else "no skills")


def show_new(command: Command, library: Library) -> None:
    names, config = [skill.name for skill in library.skills()], library.info.config
    command.show(
        {
            "library": library.folder,
            "base": library.base,
            "preset": config.preset,
            "flow": config.flow,
            "skills": names,
        },
        f"{library.folder} has a {config.preset} base, {config.flow} flow and the skills {', '.join(names)}",
    )
