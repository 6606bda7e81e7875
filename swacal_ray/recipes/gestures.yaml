# A small set of gesture clips laid out like Jester, sized for two CPU cores. Give data.path.
extends: gestures-sgd
otherwise: gestures-sgd
data:
  frames: 16
augment:
  policy: zoom
  shift: 0.15
model:
  name: quick_cnn3d
train:
  optimizer: muon
  lr: 0.05
  momentum: 0.7
  weight_decay: 0.1
  precision: fast
