# Four runs of the mlp recipe.
#   stint submit --sweep examples/sweep.yaml --run-dir runs/sweep -- --ntasks 2
base: ../recipes/mlp.yaml
grid:
  lr: [0.001, 0.003]
  seed: [0, 1]
