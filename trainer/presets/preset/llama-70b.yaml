# @package _global_
# LoRA on 16-bit weights (141 GB), sharded with FSDP: start it with torchrun.
defaults:
  - llama-8b
  - _self_
model:
  name: meta-llama/Llama-3.1-70B-Instruct
  method: lora
train:
  batch_size: 1
  accumulation: 1
report:
  # Each generated token gathers every layer from the other GPUs.
  samples: 1
  sample_tokens: 32
