data-path: images.tar
transforms: resize:6x6,random-crop:5x5,flip:0.5,normalize:imagenet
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
