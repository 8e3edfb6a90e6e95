"""Triton kernels for dropout, LayerNorm, GELU and AdamW. Bias gradients are accumulated."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def compute_dropout_scale(indices: tensor, seed: tensor, RATE: constexpr) -> tensor:
    """Return 0 or 1 / (1 - RATE) per index. The backward pass recomputes it from `seed`."""
    bits = indices.to(tl.uint32) * 0x1E3779B1 + seed.to(tl.uint32)
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    bits = bits ^ (bits >> 15)
    uniform = (bits >> 8).to(tl.float32) * (1.0 / 16777216)
    return tl.where(uniform >= RATE, 1.0 / (1.0 - RATE), 0.0)


@triton.jit(do_not_specialize=["seed_index"])
def layer_norm_forward(
    branch: tensor, residual: tensor, gain: tensor, bias: tensor, output: tensor,
    output_cast: tensor, normalized: tensor, inverse_std: tensor, seeds: tensor,
    seed_index: tensor, WIDTH: constexpr, BLOCK: constexpr, EPSILON: constexpr, RATE: constexpr,
    EMBEDDING: constexpr,
) -> None:  # fmt: skip
    """LayerNorm(residual + dropout(branch)); with EMBEDDING, dropout(LayerNorm(residual))."""
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    mask, indices = columns < WIDTH, row * WIDTH + columns
    scale = 1.0
    if RATE > 0:
        scale = compute_dropout_scale(indices, tl.load(seeds + seed_index), RATE)
    total = tl.load(residual + indices, mask, 0.0)
    if not EMBEDDING:
        total += tl.load(branch + indices, mask, 0.0).to(tl.float32) * scale
    centered = tl.where(mask, total - tl.sum(total, 0) / WIDTH, 0.0)
    inverse = 1.0 / tl.sqrt(tl.sum(centered * centered, 0) / WIDTH + EPSILON)
    result = centered * inverse * tl.load(gain + columns, mask, 0.0)
    result += tl.load(bias + columns, mask, 0.0)
    if EMBEDDING:
        result *= scale
    tl.store(output + indices, result, mask)
    tl.store(output_cast + indices, result, mask)
    tl.store(normalized + indices, centered * inverse, mask)
    tl.store(inverse_std + row, inverse)


@triton.jit(do_not_specialize=["seed_index"])
def layer_norm_backward(
    grad_output: tensor, grad_output_cast: tensor, normalized: tensor, inverse_std: tensor,
    gain: tensor, grad_residual: tensor, grad_branch: tensor, grad_gain: tensor,
    grad_bias: tensor, grad_branch_bias: tensor, seeds: tensor, seed_index: tensor,
    WIDTH: constexpr, BLOCK: constexpr, ROWS: constexpr, RATE: constexpr, EMBEDDING: constexpr,
) -> None:  # fmt: skip
    """The row count must be a multiple of ROWS."""
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)
    valid = columns < WIDTH
    mask, indices = valid[None, :], rows[:, None] * WIDTH + columns[None, :]
    scale = 1.0
    if RATE > 0:
        scale = compute_dropout_scale(indices, tl.load(seeds + seed_index), RATE)
    grad = tl.load(grad_output + indices, mask, 0.0)
    grad += tl.load(grad_output_cast + indices, mask, 0.0).to(tl.float32)
    if EMBEDDING:
        grad *= scale
    unit = tl.load(normalized + indices, mask, 0.0)
    tl.atomic_add(grad_gain + columns, tl.sum(grad * unit, 0), valid, sem="relaxed")
    tl.atomic_add(grad_bias + columns, tl.sum(grad, 0), valid, sem="relaxed")
    grad *= tl.load(gain + columns, valid, 0.0)[None, :]
    grad -= (tl.sum(grad, 1)[:, None] + unit * tl.sum(grad * unit, 1)[:, None]) / WIDTH
    grad *= tl.load(inverse_std + rows)[:, None]
    tl.store(grad_residual + indices, grad, mask)
    if not EMBEDDING:
        grad *= scale
        tl.store(grad_branch + indices, grad, mask)
    tl.atomic_add(grad_branch_bias + columns, tl.sum(grad, 0), valid, sem="relaxed")


@triton.jit
def gelu_backward(
    grad: tensor, inputs: tensor, grad_bias: tensor,
    WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """Multiply `grad` in place by the exact GELU's derivative."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    indices = rows[:, None] * WIDTH + columns[None, :]
    x = tl.load(inputs + indices).to(tl.float32)
    slope = 0.5 * (1 + tl.erf(x * 0.7071067811865476))
    slope += x * tl.exp(-0.5 * x * x) * 0.3989422804014327
    result = tl.load(grad + indices).to(tl.float32) * slope
    tl.store(grad + indices, result)
    tl.atomic_add(grad_bias + columns, tl.sum(result, 0), sem="relaxed")


@triton.jit
def apply_adamw(
    values: tensor, values_cast: tensor, grads: tensor, exp_avg: tensor, exp_avg_sq: tensor,
    schedule: tensor, size: tensor, BLOCK: constexpr, DECAY: constexpr, ZERO_GRAD: constexpr,
) -> None:  # fmt: skip
    """The default `torch.optim.AdamW`. `schedule` is (lr * decay, lr / bias1, bias2 ** -0.5)."""
    indices = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = indices < size
    grad = tl.load(grads + indices, mask).to(tl.float32)
    mean = tl.load(exp_avg + indices, mask) * 0.9 + grad * 0.1
    square = tl.load(exp_avg_sq + indices, mask) * 0.999 + grad * grad * 0.001
    value = tl.load(values + indices, mask)
    if DECAY:
        value -= value * tl.load(schedule)
    value -= tl.load(schedule + 1) * mean / (tl.sqrt(square) * tl.load(schedule + 2) + 1e-8)
    tl.store(exp_avg + indices, mean, mask)
    tl.store(exp_avg_sq + indices, square, mask)
    tl.store(values + indices, value, mask)
    tl.store(values_cast + indices, value, mask)
    if ZERO_GRAD:
        tl.store(grads + indices, 0.0, mask)
