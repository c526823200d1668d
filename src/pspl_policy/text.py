"""CLIP embeddings of instructions. Skills store theirs, so only training loads CLIP."""

import safetensors
import torch
from torch import Tensor

from pspl_data.errors import PsplError

CLIP = "timm/vit_base_patch32_clip_224.openai"


@torch.no_grad()
def embed(instructions: list[str]) -> Tensor:
    """`[len(instructions), 512]`, each of unit length."""
    import huggingface_hub
    import open_clip
    from open_clip.transformer import QuickGELU, TextTransformer

    try:
        path = huggingface_hub.hf_hub_download(CLIP, "open_clip_model.safetensors")
    except OSError as error:
        raise PsplError(f"cannot get the CLIP weights {CLIP} (605 MB, downloaded once): {error}") from error
    # The text tower alone takes a third of the whole model's memory and start-up time.
    tower = TextTransformer(width=512, heads=8, layers=12, output_dim=512, act_layer=QuickGELU).eval()
    with safetensors.safe_open(path, "pt") as weights:
        tower.load_state_dict({name: weights.get_tensor(name) for name in tower.state_dict()}, assign=True)
    # One at a time, so that an embedding does not depend on its neighbours in a batch.
    rows = [tower(open_clip.tokenize([instruction])) for instruction in instructions]
    return torch.nn.functional.normalize(torch.cat(rows), dim=-1)
