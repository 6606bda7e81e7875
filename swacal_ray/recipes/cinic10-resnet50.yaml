# CINIC-10 as in Cao et al. 2024. docs/paper.md says which values are theirs and which are guesses. Give data.path.
data:
  size: 32
  exact_splits: true
  find_copies: false  # a benchmark keeps its official splits
  calib_fraction: 0
augment:
  shift: 0.125
  flip: true
model:
  name: resnet50.tv_in1k
train:
  epochs: 25
  batch_size: 64
  lr: 0.001
  weight_decay: 5e-4
  warmup: 0
  decay: step
  decay_epochs: 7
swa:
  shape: constant
  cycle_epochs: 1
  peak_lr: 0.001
eval:
  bins: 10
