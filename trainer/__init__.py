"""Fine-tunes a causal language model. Its interface is the command `farm-train`; see docs/trainer.md."""
