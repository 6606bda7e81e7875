# Jester as in Cao et al. 2024. docs/paper.md says which values are theirs and which are guesses. Give data.path.
data:
  size: 112
  frames: 16
  class_count: 20
  train_size: 22000
  val_size: 2400
  test_size: 2240
  exact_splits: true
  find_copies: false  # a benchmark keeps its official splits
  calib_fraction: 0
augment:
  shift: 0.1
  flip: false
model:
  name: r3d_18
train:
  epochs: 25
  batch_size: 16
  lr: 0.001
  warmup: 0
  decay: step
  decay_epochs: 7
swa:
  shape: constant
  cycle_epochs: 1
  peak_lr: 0.001
eval:
  bins: 10
