{data-path: data.h5, model: model.pt2, loss: model, optimizer: adamw, batch-size: 4, global-batch-size: 12,
  threads: 1, lr: 0.01, epochs: 3, log-interval: 1, keep-last: 1}
