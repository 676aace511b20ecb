# A small classifier on the shipped Fashion-MNIST sample.
#   mpirun -n 2 stint train --config recipes/mlp.yaml --run-dir runs/mlp
# Add `--data-path synthetic` for generated data.
data-path: ../data/fashion-mnist/train
val-path: ../data/fashion-mnist/test
model: mlp
model-config:
  hidden: [256, 256]
  dropout: 0.2
loss: cross-entropy
optimizer: adam
lr: 0.001
batch-size: 64
epochs: 10
best-metric: val_accuracy
log-interval: 10
