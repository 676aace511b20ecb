# Learns an engine's evaluation of chess positions, with a checkpoint after every step.
#   mpirun -n 2 stint train --config recipes/chess.yaml --run-dir runs/chess --epochs 20
# For the other model, add
#   --model board_transformer --model-config recipes/models/board_transformer.yaml
data-path: ../data/chess
input: boards
target: evaluations
val-fraction: 0.2
split-seed: 42
target-transform: signed-log
model: board_convnet
model-config: models/board_convnet.yaml
loss: mse
metrics: [mae, rank_top1, rank_top5]
optimizer: lamb
lr: 0.01
batch-size: 64
grad-accum: 10
bn-momentum: 0.65 # What 10 micro-batches in a row come to, at PyTorch's 0.1 each.
epochs: 10000
save-steps: 1
log-interval: 10
