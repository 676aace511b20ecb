data-path: data.h5
model: board_convnet
model-config: {embed_dim: 4, inner_dim: 4, nlayers: 1}
loss: mse
optimizer: lamb
batch-size: 4
global-batch-size: 12
threads: 1
lr: 0.01
epochs: 3
log-interval: 1
keep-last: 1
