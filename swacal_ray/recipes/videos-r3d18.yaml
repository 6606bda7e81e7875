# Your own clips: fine-tunes a 3D ResNet-18 from Kinetics-400. Give data.path, or data.manifest.
data:
  size: 112
  frames: 16
augment:
  shift: 0.1
  flip: false  # a swipe to the left would become one to the right
model:
  name: r3d_18
train:
  epochs: 20
  batch_size: 16
