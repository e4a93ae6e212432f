# On CPUs, in minutes:
#   farm init small --sweep sweeps/qlora-small.yaml --time 1:00:00
#   farm -C small submit 2 --preload farm_trainer.preload
name: qlora-small
method: bayes
run_cap: 8
metric:
  name: eval_loss
  goal: minimize
early_terminate:
  type: hyperband
  min_iter: 1
command:
  - farm-train
  - +preset=small
  - ${args_no_hyphens}
parameters:
  train.lr:
    distribution: log_uniform_values
    min: 1.0e-4
    max: 1.0e-2
  lora.rank:
    values: [4, 8, 16]
