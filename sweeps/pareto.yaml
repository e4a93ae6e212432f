# Accuracy against size: farm init sizes --sweep sweeps/pareto.yaml
program: sweeps/mlp.py
method: bayes
run_cap: 30
metrics:
  - {name: accuracy, goal: maximize}
  - {name: weights, goal: minimize}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-3, max: 1}
  hidden: {distribution: q_log_uniform_values, min: 2, max: 128, q: 1}
