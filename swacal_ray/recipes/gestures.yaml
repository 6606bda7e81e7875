# A small set of gesture clips laid out like Jester, sized for two CPU cores. Give data.path.
extends: gestures-sgd
otherwise: gestures-sgd
data:
  frames: 24
augment:
  shift: 0  # the network follows the hand, and varies its own view of it
model:
  name: glimpse_cnn
train:
  optimizer: muon
  lr: 0.05
  momentum: 0.7
  weight_decay: 0.1
  precision: fast
