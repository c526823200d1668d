import numpy as np
import pytest
import torch
from torch import nn

from pspl_data.episode import find_episodes, read_episode
from pspl_policy import muon
from pspl_policy.chunks import to_chunk
from pspl_policy.config import PRESETS
from pspl_policy.dataset import Dataset, build_dataset
from pspl_policy.device import choose_device
from pspl_policy.diffusion import sample
from pspl_policy.flow import Dis, flow_features
from pspl_policy.network import Network
from pspl_policy.prompts import PromptPool
from pspl_policy.strategies import Everything, NewSkill
from pspl_policy.targets import action_targets
from pspl_policy.text import embed
from pspl_policy.training import Schedule, train
from pspl_policy.transformer import PrefixAttention
from pspl_policy.vision import Backbone

SMALL, CPU = PRESETS["small"], choose_device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def episode(demonstrations):
    return read_episode(find_episodes([demonstrations])[0], 64)


@pytest.fixture(scope="module")
def data(episode):
    return build_dataset([(episode, "reach")], SMALL, Dis(), lambda _: torch.ones(1, 512))


def test_prompts_follow_equations_6_to_8():
    pool, query = PromptPool(SMALL, 5).requires_grad_(False), torch.randn(1, SMALL.query_size)
    pool.attention.copy_(torch.randn_like(pool.attention))
    prompts, weights = pool(query)
    attended, keys = (query * pool.attention).numpy(), pool.keys.numpy()
    alphas = [a @ k / np.linalg.norm(a) / np.linalg.norm(k) for a, k in zip(attended, keys, strict=True)]
    assert np.allclose(weights[0], alphas, atol=1e-6)
    assert np.allclose(
        prompts[0], sum(a * p for a, p in zip(alphas, pool.prefixes.numpy(), strict=True)), atol=1e-5
    )


def test_prefix_attention_is_torchs_attention_over_longer_keys_and_values():
    ours, reference = PrefixAttention(16, 4), nn.MultiheadAttention(16, 4, batch_first=True)
    projections = ours.query, ours.key, ours.value
    reference.in_proj_weight.data = torch.cat([each.weight for each in projections])
    reference.in_proj_bias.data = torch.cat([each.bias for each in projections])
    reference.out_proj.load_state_dict(ours.out.state_dict())
    tokens, prompt = torch.randn(2, 3, 16), torch.randn(2, 4, 16)
    expected, _ = reference(
        tokens, torch.cat([prompt[:, :2], tokens], 1), torch.cat([prompt[:, 2:], tokens], 1)
    )
    assert torch.allclose(ours(tokens, prompt), expected, atol=1e-5)


def test_every_input_and_every_layers_prompt_reaches_the_actions(data):
    network = Network(SMALL, 2, 8)
    batch = data.sample(8, torch.Generator().manual_seed(0), CPU, torch.float32)
    inputs = [tensor.requires_grad_() for tensor in vars(batch.inputs).values()]
    network(batch.inputs, batch.actions, torch.full((8,), 0.5))[0].square().sum().backward()
    assert all(tensor.grad.any() for tensor in (*inputs, network.prompts.keys, network.prompts.attention))
    assert network.prompts.prefixes.grad.any(-1).all()


def test_targets_decode_to_the_actions_that_followed(episode):
    targets = action_targets(episode, 8)
    chunk, finish = to_chunk(targets[2], 0.0, episode.base_T_hand[2])
    assert np.allclose(chunk.base_T_hand[:, :3], episode.base_T_target[3:11, :3], atol=1e-6)
    assert np.allclose(np.abs((chunk.base_T_hand[:, 3:] * episode.base_T_target[3:11, 3:]).sum(1)), 1)
    assert (finish, to_chunk(targets[-1], 0.0, episode.base_T_hand[-1])[1]) == (0, 1)


def test_training_flow_looks_only_backward(episode, data):
    assert not data.flow[0].any()
    assert torch.equal(data.flow[5], flow_features(Dis(), episode.images[4:5], episode.images[5:6])[0])


@pytest.mark.parametrize("adapters", [False, True])
def test_teaching_leaves_the_base_and_its_components_alone(data, adapters):
    network = Network(SMALL, 2, 8).requires_grad_(False)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    strategy = NewSkill(network, data.texts[0], adapters)
    list(train(network, strategy, data, Schedule(3, 8, 0)))
    assert all(torch.equal(before[name], tensor) for name, tensor in network.state_dict().items())
    weights = strategy.weights()
    assert len(weights["prompts.keys"]) == 10
    assert torch.equal(weights["prompts.prefixes"][:8], before["prompts.prefixes"])
    assert any(not name.startswith("prompts.") for name in weights) == adapters


def test_the_default_denoising_steps_keep_two_routes_apart():
    """One observation, and demonstrations that go left or right of an obstacle."""
    config = SMALL.model_copy(update={"image_size": 8})
    network, actions = Network(config, 1, 8), torch.zeros(2, 8, 8)
    actions[:, :, 1] = torch.tensor([[1.0], [-1.0]]) * torch.linspace(0.5, 1.2, 8)
    images, blank = [torch.zeros(1, 8, 8, 3, dtype=torch.uint8)] * 2, torch.zeros(2, 512)
    data = Dataset(
        images, blank[:, :17], blank[:, :72], actions, blank[:, :6], torch.zeros(2, dtype=int), blank
    )
    list(train(network, Everything(network), data, Schedule(500, 64, 0)))
    with torch.no_grad():
        context = network.encode(
            data.sample(400, torch.Generator().manual_seed(1), CPU, torch.float32).inputs
        )
        sideways = sample(network, context, torch.randn(400, 8, 8), config.denoising_steps)[:, -1, 1]
    assert (sideways > 0.9).float().mean() > 0.3
    assert (sideways < -0.9).float().mean() > 0.3
    assert (sideways.abs() < 0.6).float().mean() < 0.1


def test_the_backbone_is_timms_by_name_and_by_result():
    import timm

    name, images = PRESETS["lab"].backbone, torch.rand(1, 3, 32, 32)
    theirs = timm.create_model(name, features_only=True, out_indices=(2,), zero_init_last=False)
    ours, theirs = Backbone(name, download=False), timm.layers.freeze_batch_norm_2d(theirs)
    ours.model.load_state_dict(theirs.state_dict())
    assert torch.allclose(ours(4 * images - 2), theirs((images - ours.mean) / ours.std)[0], atol=1e-4)


def test_the_text_tower_is_open_clips():
    import open_clip

    sentences = ["open the drawer", "close the drawer"]
    with torch.no_grad():
        model = open_clip.create_model("hf-hub:timm/vit_base_patch32_clip_224.openai").eval()
        expected = model.encode_text(open_clip.tokenize(sentences), normalize=True)
    assert torch.allclose(embed(sentences), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_muon_steps_as_torchs_does_but_in_the_processors_precision(dtype, monkeypatch):
    monkeypatch.setattr(muon, "training_dtype", lambda _: dtype)
    gradients = torch.randn(2, 24, 16, generator=torch.Generator().manual_seed(0))
    ours, theirs = torch.zeros(24, 16), torch.zeros(24, 16)
    for weight, kind in ((ours, muon.Muon), (theirs, torch.optim.Muon)):
        optimizer = kind([weight])
        for weight.grad in gradients:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()
    assert torch.equal(ours, theirs) == (dtype == torch.bfloat16)
