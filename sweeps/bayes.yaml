# Bayesian search with early stopping: farm init search --sweep sweeps/bayes.yaml
program: sweeps/mlp.py
method: bayes
run_cap: 30
metric: {name: accuracy, goal: maximize}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1}
  momentum: {min: 0.0, max: 0.95}
  hidden: {values: [8, 16, 32, 64, 128]}
  pause: {value: 0.3}
