"""timm's vision transformer in two parts: the frozen blocks, whose tokens can be kept, and the rest."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def is_plain_transformer(network: nn.Module) -> bool:
    """Not a subclass, and with no other kind of block: those compute otherwise. Asking does not import timm."""
    parts = [network, *getattr(network, "blocks", ())] if type(network).__name__ == "VisionTransformer" else [network]
    return all(type(part).__module__ == "timm.models.vision_transformer" for part in parts) and len(parts) > 1


class TokenLinear(nn.Linear):
    """On a CPU, PyTorch gives float32 products to MKL and convolutions to oneDNN, which on AMD is thrice as fast."""

    def forward(self, input: Tensor) -> Tensor:
        is_slow = input.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
        if torch.compiler.is_compiling() or not is_slow or input.ndim != 3:
            return super().forward(input)
        image = input.contiguous()[:, :, None].movedim(-1, 1)  # one pixel wide, with its channels last
        return F.conv2d(image, self.weight[:, :, None, None], self.bias).movedim(1, -1)[:, :, 0]


def speed_up(network: Any) -> None:
    for layer in network.blocks.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = TokenLinear
        elif getattr(layer, "fused_attn", False):
            layer.register_forward_pre_hook(_choose_attention)


def _choose_attention(attention: Any, inputs: tuple[Tensor, ...]) -> None:
    """The CPU's fused kernel makes no use of bfloat16 instructions. The plain one needs memory for all pairs."""
    attention.fused_attn = not (torch.is_autocast_enabled("cpu") and inputs[0].shape[1] < 1024)


def front(network: Any, frozen: int, inputs: Tensor) -> Tensor:
    """(n, tokens, width)."""
    return network.blocks[:frozen](network.norm_pre(network._pos_embed(network.patch_embed(inputs))))


def some_patches(network: Any, tokens: Tensor, share: float, draws: Tensor) -> Tensor:
    """Each example's patches with the lowest `draws`, (n, tokens). That makes a step faster, and augments it."""
    prefix = network.num_prefix_tokens
    kept = draws[:, prefix:].argsort(1)[:, : max(round(share * (tokens.shape[1] - prefix)), 1)] + prefix
    rows = torch.arange(len(tokens), device=tokens.device)[:, None]
    return torch.cat([tokens[:, :prefix], tokens[rows, kept]], 1)


def back(network: Any, frozen: int, tokens: Tensor) -> Tensor:
    """The logits."""
    tokens = tokens.float()
    for block in network.blocks[frozen:]:
        is_plain = (type(block).__name__, type(getattr(block, "attn", None)).__name__) == ("Block", "Attention")
        is_plain = is_plain and isinstance(block.attn.k_norm, nn.Identity)
        is_last = block is network.blocks[-1] and network.global_pool == "token"
        tokens = _class_token(block, tokens) if is_last and is_plain else block(tokens)
    return network.forward_head(network.norm(tokens))


def _class_token(block: Any, tokens: Tensor) -> Tensor:
    """(n, 1, width): all that is read of the last block.

    With one query, the projections to keys and values can be applied to it and to the result, and not to every token.
    """
    attention, first, normed = block.attn, tokens[:, :1], block.norm1(tokens)
    to_query, to_key, to_value = attention.qkv.weight.unflatten(0, (3, attention.num_heads, -1))
    bias = attention.qkv.bias if attention.qkv.bias is not None else tokens.new_zeros(len(attention.qkv.weight))
    of_query, _, of_value = bias.unflatten(0, (3, attention.num_heads, -1))  # the keys' is the same for every token
    query = attention.q_norm(torch.einsum("nw,hdw->nhd", normed[:, 0], to_query) + of_query)
    weights = (torch.einsum("nhd,hdw->nhw", query * attention.scale, to_key) @ normed.mT).softmax(-1)
    values = torch.einsum("nhw,hdw->nhd", weights @ normed, to_value) + of_value
    attended = attention.proj(attention.norm(values.flatten(1)[:, None]))
    first = first + block.drop_path1(block.ls1(attended))
    return first + block.drop_path2(block.ls2(block.mlp(block.norm2(first))))
