# CIFAR-10 as class folders, sized for two CPU cores. Give data.path.
extends: cifar10-sgd
otherwise: cifar10-sgd
augment:
  shift: 0.0625
model:
  name: mirror_cnn
  dropout: 0.02
train:
  optimizer: muon
  epochs: 13
  batch_size: 256
  lr: 0.06
  decay: linear
  momentum: 0.7
  weight_decay: 0.08
  label_smoothing: 0.1
  precision: fast
swa:
  start: 0.85
