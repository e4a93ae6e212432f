# @package _global_
# QLoRA on a 135M model and generated data: under a minute on one CPU core.
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
lora:
  rank: 8
data:
  source: demo
  system: Log the job.
  max_samples: 44
  held_out: 8
  max_length: 160
train:
  lr: 1.0e-3
  batch_size: 1
  warmup: 0
  gradient_checkpointing: false
report:
  evaluations: 2
  samples: 1
  sample_tokens: 16
