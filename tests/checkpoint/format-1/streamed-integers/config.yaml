data-path: data
memory-budget: 1M
model-config:
  hidden: []
  dropout: 0
batch-size: 32
global-batch-size: 96
optimizer: sgd
lr: 0.0001
threads: 1
epochs: 3
log-interval: 1
keep-last: 1
