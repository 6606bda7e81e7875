# The paper's CINIC-10 experiment with a VGG-16. Give data.path.
extends: cinic10-resnet50
model:
  name: vgg16.tv_in1k
  dropout: 0.5
