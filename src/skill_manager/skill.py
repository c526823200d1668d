"""The record of one version of a skill. See docs/formats.md."""

from typing import Annotated, Literal

from pydantic import Field

from pspl_data.signature import Strict

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
StrategyName = Literal["adapters", "prompts"]


class Skill(Strict):
    format: int = 1
    name: str
    version: int = 0  # given when the skill is published
    instruction: str
    strategy: Literal["pretrained"] | StrategyName
    episodes: int
    base: Digest
    weights: Digest  # its text embedding and adapter
    earlier_components: list[Digest] = Field(default_factory=list)
    own_components: Digest | None = None
    steps: int = 0
    seed: int = 0

    def summary(self) -> dict[str, str | int]:
        """What a list of skills shows."""
        return self.model_dump(include={"name", "version", "instruction", "strategy", "episodes"})
