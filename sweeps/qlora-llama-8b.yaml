# Llama-3.1-8B on SAMSum, one GPU a case. Weak cases stop after a quarter of their steps.
#   farm fetch meta-llama/Llama-3.1-8B-Instruct knkarthick/samsum
#   farm init llama --sweep sweeps/qlora-llama-8b.yaml --gpus 1 --time 3:00:00
#   farm -C llama submit 4 --auto --preload farm_trainer.preload --mem=48G
name: qlora-llama-8b
method: bayes
run_cap: 16
metric:
  name: eval_loss
  goal: minimize
early_terminate:
  type: hyperband
  min_iter: 1
command:
  - farm-train
  - +preset=llama-8b
  - ${args_no_hyphens}
parameters:
  train.lr:
    distribution: log_uniform_values
    min: 1.0e-5
    max: 1.0e-3
  lora.rank:
    values: [8, 16, 64]
  lora.dropout:
    values: [0.0, 0.05]
