# Llama-3.1-70B on SAMSum, each case sharded over a node's four 80 GB GPUs. For several nodes: docs/trainer-gpus.md.
#   farm fetch meta-llama/Llama-3.1-70B-Instruct knkarthick/samsum
#   farm init llama70 --sweep sweeps/qlora-llama-70b.yaml --gpus 4 --time 12:00:00
#   farm -C llama70 submit 1 --auto --mem=0
name: qlora-llama-70b
method: grid
metric:
  name: eval_loss
  goal: minimize
command:
  - torchrun
  - --standalone
  - --nproc-per-node=gpu
  - -m
  - farm_trainer
  - +preset=llama-70b
  - ${args_no_hyphens}
parameters:
  train.lr:
    values: [3.0e-5, 1.0e-4, 3.0e-4]
