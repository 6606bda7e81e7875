# CIFAR-10 as class folders, sized for two CPU cores. Give data.path.
extends: cifar10-sgd
otherwise: cifar10-sgd
augment:
  shift: 0.0625
model:
  name: quick_cnn
train:
  optimizer: muon
  epochs: 12
  batch_size: 256
  lr: 0.08
  momentum: 0.7
  weight_decay: 0.1
  precision: fast
