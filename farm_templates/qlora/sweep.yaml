# A small QLoRA sweep that runs on CPUs. For a 7B model, choose +preset=mistral-7b below and give the job a GPU.
# Every key that `farm-train +preset=small --show` prints can be a parameter.
name: qlora
method: grid
metric:
  name: eval_loss
  goal: minimize
command:
  - farm-train
  - +preset=small
  - ${args_no_hyphens}
parameters:
  train.lr:
    values: [2.0e-4, 1.0e-3, 3.0e-3]
  lora.rank:
    values: [4, 16]
