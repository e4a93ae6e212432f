# A grid with rules: farm init grid --sweep sweeps/grid.yaml
program: sweeps/mlp.py
method: grid
metric: {name: accuracy, goal: maximize}
parameters:
  optimizer: {values: [sgd, sign]}
  lr: {values: [1e-2, 1e-1]}
  momentum: {values: [0, 0.9]}
  hidden: {values: [8, 64]}
  batch_size: {values: [16, 64]}
farm:
  when:
    momentum: optimizer == 'sgd'
  exclude:
    - {optimizer: sign, lr: 1e-1}
  together: [hidden, batch_size]
  repeats: 2
