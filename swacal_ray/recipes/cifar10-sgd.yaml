# CIFAR-10 with the paper's optimizer, sized for two CPU cores. Give data.path.
data:
  size: 32
  exact_splits: true
  find_copies: false  # a benchmark keeps its official splits
  calib_fraction: 0.02
augment:
  shift: 0.125
  flip: true
model:
  name: small_cnn
  dropout: 0.1
train:
  epochs: 16
  batch_size: 128
  lr: 0.1
