# nanoGPT's run for a CPU, for gpt.py or its export.
data-path: ../data/shakespeare.txt
window: 64
val-fraction: 0.1
val-every: 500

batch-size: 6
global-batch-size: 12
threads: 1
max-steps: 2000

optimizer: adamw
lr: 0.001
betas: [0.9, 0.99]
weight-decay: 0.1
no-bias-decay: true
clip-grad-norm: 1
schedule: cosine-step
warmup-steps: 100
min-lr: 0.0001

run-dir: ../runs/gpt
