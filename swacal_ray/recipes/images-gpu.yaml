# What `images` means with cluster.device=gpu: all of a larger DINOv2 is tuned. It has never run on a GPU.
extends: images
on_gpu: ""
augment:
  policy: trivial
  shift: 0.06
  patches: 1
model:
  name: vit_base_patch14_dinov2.lvd142m
  freeze: 0
train:
  lr: 3e-5
  layer_decay: 0.75
  batch_size: 64
