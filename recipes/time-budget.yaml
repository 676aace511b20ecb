# Trains for a total time, however many launches that takes. Give it your own data, model and loss.
#   mpirun -n 2 stint train --config recipes/time-budget.yaml --run-dir runs/budget
# The losses and times of all epochs are in runs/budget/latest/history.csv.
data-path: ../data/fashion-mnist/train
max-run-time: 1m
epochs: 1000
best-metric: val_loss
