# From the repository's root: farm init para --sweep sweeps/quickstart.yaml --count 40
program: sweeps/quickstart.py
method: random
metric:
  name: val_acc
  goal: maximize
parameters:
  batch_size:
    values: [16, 32, 64]
  epochs:
    values: [5, 10, 15]
  lr:
    distribution: log_uniform_values
    min: 1e-4
    max: 1e-1
