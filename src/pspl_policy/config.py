"""The policy's shape, its two presets, and a base's description. Needs no torch."""

from typing import Literal

from pspl_data.actions import PERIOD
from pspl_data.signature import Signature, Strict

Preset = Literal["small", "lab"]
FlowName = Literal["dis", "raft"]


class PolicyConfig(Strict):
    preset: Preset
    image_size: int
    backbone: str | None  # a pretrained timm model ahead of the stem
    channels: int
    fixed_keypoints: int
    text_keypoints: int
    width: int
    layers: int
    heads: int
    shared_components: int
    prompt_length: int  # half for keys, half for values
    query_size: int = 64
    colour_keypoints: int = 4
    horizon: int = 8
    actions_per_token: int = 4
    denoising_steps: int = 2
    flow: FlowName = "dis"
    flow_lag: float = PERIOD  # flow is from the frame this many seconds ago to the present one
    raft_iterations: int = 4


class PretrainedSkill(Strict):
    name: str
    instruction: str
    episodes: int


class BaseInfo(Strict):
    """What a base file says about itself."""

    format: int
    config: PolicyConfig
    signature: Signature
    skills: list[PretrainedSkill]


PRESETS: dict[Preset, PolicyConfig] = {
    "small": PolicyConfig(
        preset="small",
        image_size=64,
        backbone=None,
        channels=32,
        fixed_keypoints=4,
        text_keypoints=4,
        width=128,
        layers=3,
        heads=4,
        shared_components=8,
        prompt_length=4,
    ),
    "lab": PolicyConfig(
        preset="lab",
        image_size=224,
        backbone="resnet18.a1_in1k",
        channels=64,
        fixed_keypoints=24,
        text_keypoints=8,
        width=256,
        layers=6,
        heads=8,
        shared_components=16,
        prompt_length=8,
    ),
}
