ntoken: 13
embed_dim: 32
nhead: 4
ff_dim: 64
nlayers: 2
dropout: 0
