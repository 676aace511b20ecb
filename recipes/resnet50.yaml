# ResNet-50 on ImageNet, from TAR or TBL files. docs/recipes.md has a small variant.
#   mpirun stint train --config recipes/resnet50.yaml --data-path 'train-*.tar' --run-dir runs/r50
# Add `--val-path` to validate, and `--sync-bn` to normalise across ranks.
val-fraction: 0
num-classes: 1000
transforms:
  - resize: 256x256
  - random-crop: 224x224
  - flip: 0.5
  - color-jitter: [0.2, 0.2, 0.2, 0.1]
  - normalize: imagenet
num-workers: 4
drop-last: true
model: resnet50
metrics: [accuracy, top5]
optimizer: sgd
momentum: 0.9
weight-decay: 0.0001
lr: 0.1
scale-lr: true
schedule: cosine
batch-size: 128
epochs: 90
save-interval: 10
