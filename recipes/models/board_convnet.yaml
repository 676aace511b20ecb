ntoken: 13
embed_dim: 32
inner_dim: 32
nlayers: 2
dropout: 0
