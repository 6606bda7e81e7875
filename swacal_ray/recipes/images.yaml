# Your own images: a linear head on DINOv2's features, then its last blocks tuned at three rates and averaged.
# Give data.path, or data.manifest. docs/settings.md says when another recipe stands in for this one.
otherwise: images-resnet18
on_gpu: images-gpu
data:
  size: 224
augment:
  shift: 0  # so that what the frozen blocks make of an image is computed once
  patches: 0.375
model:
  name: vit_small_patch14_dinov2.lvd142m
  freeze: 0.83
train:
  probe: true
  soup: 0,0.3,1,3
  optimizer: adamw
  lr: 1e-4
  weight_decay: 0.05
  warmup: 0.2
  epochs: 8
  batch_size: 32
  precision: fast
swa:
  start: 0.5  # the last quarter would be too short for cycles of two epochs
eval:
  choose_on: 200
