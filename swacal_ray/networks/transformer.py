"""timm's vision transformer in two parts: the frozen blocks, whose tokens can be kept, and the rest."""

from typing import Any

import torch
from torch import Tensor, nn


def is_plain_transformer(network: nn.Module) -> bool:
    """Not a subclass, and with no other kind of block: those compute otherwise. Asking does not import timm."""
    parts = [network, *getattr(network, "blocks", ())] if type(network).__name__ == "VisionTransformer" else [network]
    return all(type(part).__module__ == "timm.models.vision_transformer" for part in parts) and len(parts) > 1


def front(network: Any, frozen: int, inputs: Tensor) -> Tensor:
    """(n, tokens, width)."""
    return network.blocks[:frozen](network.norm_pre(network._pos_embed(network.patch_embed(inputs))))


def back(network: Any, frozen: int, tokens: Tensor, patches: float) -> Tensor:
    """The logits. In training each example keeps only that share of its patches, which is faster and augments it."""
    tokens, prefix = tokens.float(), network.num_prefix_tokens
    if network.training and patches < 1:
        order = torch.rand(tokens.shape[:2], device=tokens.device)
        order[:, :prefix] = torch.arange(-prefix, 0, device=tokens.device)
        kept = order.argsort(1)[:, : prefix + max(round(patches * (tokens.shape[1] - prefix)), 1)]
        tokens = tokens.take_along_dim(kept[..., None], 1)
    for block in network.blocks[frozen:]:
        if block is network.blocks[-1] and network.global_pool == "token" and type(block).__name__ == "Block":
            tokens = (tokens + block.drop_path1(block.ls1(block.attn(block.norm1(tokens)))))[:, :1]  # all that is read
            tokens = tokens + block.drop_path2(block.ls2(block.mlp(block.norm2(tokens))))
        else:
            tokens = block(tokens)
    return network.forward_head(network.norm(tokens))
