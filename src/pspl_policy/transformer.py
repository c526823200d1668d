"""A transformer layer whose self-attention takes a prefix of keys and values."""

import torch
from torch import Tensor, nn


class PrefixAttention(nn.Module):
    """MSA(h, [pK; h], [pV; h]), where the prompt p is pK followed by pV."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self._heads = heads

    def forward(self, tokens: Tensor, prompt: Tensor) -> Tensor:
        """`tokens` `[batch, count, width]`, `prompt` `[batch, length, width]`."""
        prefix_keys, prefix_values = prompt.chunk(2, dim=1)
        query = self._split(self.query(tokens))
        key = self._split(self.key(torch.cat([prefix_keys, tokens], dim=1)))
        value = self._split(self.value(torch.cat([prefix_values, tokens], dim=1)))
        # With so few tokens, plain products beat torch's fused attention on a CPU.
        mixed = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value
        return self.out(mixed.transpose(1, 2).flatten(2))

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self._heads, -1)).transpose(1, 2)


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = PrefixAttention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)
        )

    def forward(self, tokens: Tensor, prompt: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.norm(tokens), prompt)
        return tokens + self.mlp(tokens)
