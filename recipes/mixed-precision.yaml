# Autocast, gradient accumulation and a cosine schedule, on the shipped Fashion-MNIST sample.
#   mpirun -n 2 stint train --config recipes/mixed-precision.yaml --run-dir runs/mixed
# Add `--val-fraction 0` to train without validation.
data-path: ../data/fashion-mnist/train
val-path: ../data/fashion-mnist/test
model: mlp
model-config:
  hidden: [512, 256]
  dropout: 0
precision: mixed
optimizer: adamw
lr: 0.001
schedule: cosine
batch-size: 32
grad-accum: 4
epochs: 10
save-interval: 2
log-interval: 10
