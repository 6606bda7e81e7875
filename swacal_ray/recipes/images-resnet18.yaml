# Your own images: fine-tunes all of an ImageNet ResNet-18 with SGD. Give data.path, or data.manifest.
data:
  size: 224
augment:
  shift: 0.125
  flip: false  # a mirror image can have another label; turn this on where it cannot
model:
  name: resnet18
train:
  epochs: 20
  batch_size: 64
