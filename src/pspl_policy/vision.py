"""Camera images to keypoints, some of which look for what the instruction names."""

from typing import Any

import torch
from torch import Tensor, nn

from pspl_policy.config import PolicyConfig

SHARPNESS = 10.0
"""Heatmaps are cosines times this. Unbounded, they collapse onto one cell: coarse, and hard to retarget."""

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """A timm model's features at stride 8. Its batch statistics stay as they were pretrained."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, download: bool) -> None:
        import timm

        super().__init__()
        model: Any = timm.create_model(name, pretrained=download, features_only=True, out_indices=(2,))
        self.channels = model.feature_info.channels()[0]
        self.model = timm.layers.freeze_batch_norm_2d(model)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(((images + 2) / 4 - self.mean) / self.std)[0]


class Keypoints(nn.Module):
    def __init__(self, config: PolicyConfig, cameras: int, download: bool) -> None:
        super().__init__()
        channels = config.channels
        self.backbone = Backbone(config.backbone, download) if config.backbone else None
        entry = (
            nn.Conv2d(self.backbone.channels, channels, 1) if self.backbone else nn.Conv2d(3, channels, 4, 4)
        )
        self.stem = nn.Sequential(
            entry,
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1),
        )
        for layer in self.stem:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        self.fixed_filters = nn.Parameter(
            torch.randn(cameras, config.fixed_keypoints, channels) / channels**0.5
        )
        self.text_filters = nn.Linear(config.width, cameras * config.text_keypoints * channels)
        self.size = 3 * (config.fixed_keypoints + config.text_keypoints)

    def forward(self, images: Tensor, text: Tensor) -> Tensor:
        """Scaled `[batch, cameras, size, size, 3]` to `[batch, cameras, keypoints * 3]`: y, x, strength."""
        batch, cameras = images.shape[:2]
        features = images.flatten(0, 1).permute(0, 3, 1, 2)
        features = self.stem(self.backbone(features) if self.backbone else features)
        _, channels, height, width = features.shape
        asked = self.text_filters(text).view(batch, cameras, -1, channels)
        filters = torch.cat([self.fixed_filters.expand(batch, -1, -1, -1).to(asked.dtype), asked], dim=2)
        filters = SHARPNESS * nn.functional.normalize(filters.flatten(0, 1), dim=-1)
        pixels = features.permute(0, 2, 3, 1).flatten(1, 2)  # keeps the gradient channels-last too
        pixels = nn.functional.layer_norm(pixels, (channels,))
        heat = (pixels @ (filters / channels**0.5).mT).mT.contiguous().float()
        with torch.autocast(images.device.type, enabled=False):  # bf16 would round positions to 1/100 image
            rows, columns = (torch.linspace(-2, 2, side, device=heat.device) for side in (height, width))
            attention = heat.softmax(-1)
            places = attention @ torch.cartesian_prod(rows, columns)
            strength = 2 * torch.linalg.vector_norm(attention, dim=-1, keepdim=True)
        return torch.cat([places, strength], dim=-1).view(batch, cameras, -1)
