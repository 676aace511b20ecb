data-path: packed
model-config:
  hidden: [6]
  dropout: 0.1
batch-size: 4
global-batch-size: 12
threads: 1
lr: 0.01
epochs: 3
log-interval: 1
keep-last: 1
