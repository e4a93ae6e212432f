# The learning rate of Mistral-7B on OpenHermes-2.5, one GPU a case:
#   farm fetch mistralai/Mistral-7B-v0.1 teknium/OpenHermes-2.5
#   farm init mistral --sweep sweeps/qlora-mistral-7b.yaml --gpus 1 --time 3:00:00
#   farm -C mistral submit 2 --preload farm_trainer.preload --mem=48G
name: qlora-mistral-7b
method: bayes
run_cap: 10
metric:
  name: eval_loss
  goal: minimize
command:
  - farm-train
  - +preset=mistral-7b
  - ${args_no_hyphens}
parameters:
  train.lr:
    distribution: log_uniform_values
    min: 1.0e-7
    max: 1.0e-1
