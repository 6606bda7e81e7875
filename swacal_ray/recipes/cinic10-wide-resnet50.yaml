# The paper's CINIC-10 experiment with a Wide-ResNet-50. Give data.path.
extends: cinic10-resnet50
model:
  name: wide_resnet50_2.tv_in1k
