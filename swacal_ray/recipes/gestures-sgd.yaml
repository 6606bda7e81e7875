# A small set of gesture clips laid out like Jester, with the paper's optimizer. Give data.path.
data:
  size: 48
  frames: 8
  exact_splits: true
  find_copies: false  # a benchmark keeps its official splits
  calib_fraction: 0
augment:
  shift: 0.1
model:
  name: small_cnn3d
train:
  epochs: 40
  batch_size: 32
  lr: 0.05
  weight_decay: 2e-3
