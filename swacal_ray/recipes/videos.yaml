# Your own clips: DINOv2's features of each frame, a linear head that sees their order, and then a temporal network.
# Give data.path, or data.manifest. docs/settings.md says when videos-r3d18 stands in for this recipe.
otherwise: videos-r3d18
on_gpu: videos-r3d18
data:
  size: 112
  frames: 16
augment:
  shift: 0  # so that the features are computed once
model:
  name: vit_small_patch14_dinov2.lvd142m
  freeze: 1
train:
  probe: true
  soup: 0,0.3,1,3
  optimizer: adamw
  lr: 1e-3
  weight_decay: 0.1
  warmup: 0.2
  epochs: 20
  batch_size: 32
  precision: fast
eval:
  choose_on: 200
