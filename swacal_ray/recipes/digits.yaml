# The demo: the 1,797 handwritten digits that ship with scikit-learn. Nothing is downloaded.
data:
  path: builtin:digits
  size: 8
  find_copies: false
  val_fraction: 0.2
  test_fraction: 0.2
augment:
  shift: 0
model:
  name: small_cnn
train:
  epochs: 16
  batch_size: 64
  lr: 0.05
cluster:  # as on a cluster, but on any laptop
  workers: 2
  device: cpu
