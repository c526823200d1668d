"""Skill names and instructions, as users type them."""

import re
import unicodedata

from pspl_data.errors import PsplError

MAX_INSTRUCTION = 300


def check_name(name: str) -> str:
    """Return `name` if it is safe as a folder name on any file system."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise PsplError(
            f"{name[:80]!r} is not a valid skill name: use 1 to 64 lower-case letters, digits, "
            "'-' and '_', starting with a letter or digit"
        )
    return name


def check_instruction(instruction: str) -> str:
    """Return `instruction` with its spacing tidied."""
    tidy = " ".join(instruction.split())
    if not tidy:
        raise PsplError("the instruction is empty: say what the skill does")
    if len(tidy) > MAX_INSTRUCTION:
        raise PsplError(f"the instruction has {len(tidy)} characters; the limit is {MAX_INSTRUCTION}")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in tidy):
        raise PsplError(f"the instruction {tidy!r} holds control characters or is not valid text")
    return tidy


def fold(text: str) -> str:
    """The form in which names and instructions are compared: case and spacing ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
