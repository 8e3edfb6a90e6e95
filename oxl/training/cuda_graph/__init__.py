"""The CUDA engine of `finetune`. Only this package imports Triton.

A stock step on 16 tweets is bound by kernel launches. This engine runs the forward pass, the
backward pass and AdamW as one CUDA graph.
"""

ENGINE_BATCH_SIZE, ENGINE_MAX_TOKENS = 16, 256
"""The limits of the `cuda-graph` engine."""
