data-path: data.h5
model-config: {hidden: [8], dropout: 0.25}
batch-size: 4
global-batch-size: 12
threads: 1
lr: 0.02
schedule: cosine
epochs: 4
log-interval: 1
