data-path: data
memory-budget: 400K
model-config:
  hidden: [1]
  dropout: 0
batch-size: 16
global-batch-size: 48
optimizer: sgd
lr: 0.001
threads: 1
epochs: 3
log-interval: 1
keep-last: 1
