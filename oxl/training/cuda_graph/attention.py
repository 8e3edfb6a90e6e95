"""Triton kernels for self-attention within each text of a packed batch."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from oxl.training.cuda_graph.kernels import compute_dropout_scale

MAX_TOKENS = constexpr(256)
HEAD_SIZE = constexpr(64)
SCALE = constexpr(HEAD_SIZE.value**-0.5)
BLOCK = constexpr(64)
BLOCK_COUNT = MAX_TOKENS.value // BLOCK.value


@triton.jit
def load_rows(pointer: tensor, rows: tensor, length: tensor, STRIDE: constexpr) -> tensor:
    columns = tl.arange(0, HEAD_SIZE)[None, :]
    return tl.load(pointer + rows[:, None] * STRIDE + columns, rows[:, None] < length, 0.0)


@triton.jit
def store_rows(
    pointer: tensor, values: tensor, rows: tensor, length: tensor, STRIDE: constexpr
) -> None:
    columns = tl.arange(0, HEAD_SIZE)[None, :]
    tl.store(pointer + rows[:, None] * STRIDE + columns, values, rows[:, None] < length)


@triton.jit(do_not_specialize=["seed_index"])
def attention_forward(
    qkv: tensor, output: tensor, logsumexp: tensor, offsets: tensor, seeds: tensor,
    seed_index: tensor, HEADS: constexpr, RATE: constexpr,
) -> None:  # fmt: skip
    """The grid is (text, head, query block)."""
    WIDTH: constexpr = HEADS * HEAD_SIZE
    text, head, block = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    start = tl.load(offsets + text)
    length = tl.load(offsets + text + 1) - start
    if block * BLOCK < length:
        rows = block * BLOCK + tl.arange(0, BLOCK)
        row_ids = (start + rows) * HEADS + head
        base = qkv + start * (3 * WIDTH) + head * HEAD_SIZE
        query = load_rows(base, rows, length, 3 * WIDTH)
        maximum = tl.full([BLOCK], float("-inf"), tl.float32)
        denominator = tl.zeros([BLOCK], tl.float32)
        result = tl.zeros([BLOCK, HEAD_SIZE], tl.float32)
        for first in range(0, length, BLOCK):
            columns = first + tl.arange(0, BLOCK)
            key = load_rows(base + WIDTH, columns, length, 3 * WIDTH)
            value = load_rows(base + 2 * WIDTH, columns, length, 3 * WIDTH)
            scores = tl.dot(query, tl.trans(key)) * SCALE
            scores = tl.where(columns[None, :] < length, scores, float("-inf"))
            new_maximum = tl.maximum(maximum, tl.max(scores, 1))
            weights = tl.exp(scores - new_maximum[:, None])
            correction = tl.exp(maximum - new_maximum)
            denominator = denominator * correction + tl.sum(weights, 1)
            if RATE > 0:
                indices = row_ids[:, None] * MAX_TOKENS + columns[None, :]
                weights *= compute_dropout_scale(indices, tl.load(seeds + seed_index), RATE)
            result = result * correction[:, None] + tl.dot(weights.to(value.dtype), value)
            maximum = new_maximum
        result /= denominator[:, None]
        store_rows(output + start * WIDTH + head * HEAD_SIZE, result, rows, length, WIDTH)
        tl.store(logsumexp + row_ids, maximum + tl.log(denominator), rows < length)


@triton.jit
def compute_score_gradient(
    base: tensor, output: tensor, grad_output: tensor, logsumexp: tensor, rows: tensor,
    columns: tensor, start: tensor, length: tensor, head: tensor, seed: tensor,
    HEADS: constexpr, RATE: constexpr,
) -> tl.tuple:  # fmt: skip
    """Recompute one (query block, key block) tile, and return its gradient with its operands."""
    WIDTH: constexpr = HEADS * HEAD_SIZE
    query = load_rows(base, rows, length, 3 * WIDTH)
    key = load_rows(base + WIDTH, columns, length, 3 * WIDTH)
    value = load_rows(base + 2 * WIDTH, columns, length, 3 * WIDTH)
    grad = load_rows(grad_output + start * WIDTH + head * HEAD_SIZE, rows, length, WIDTH)
    result = load_rows(output + start * WIDTH + head * HEAD_SIZE, rows, length, WIDTH)
    row_ids = (start + rows) * HEADS + head
    normalizer = tl.load(logsumexp + row_ids, rows < length, 0.0)
    weights = tl.exp(tl.dot(query, tl.trans(key)) * SCALE - normalizer[:, None])
    weights = tl.where((rows[:, None] < length) & (columns[None, :] < length), weights, 0.0)
    dropped = weights
    if RATE > 0:
        indices = row_ids[:, None] * MAX_TOKENS + columns[None, :]
        dropped = weights * compute_dropout_scale(indices, seed, RATE)
    delta = tl.sum(grad.to(tl.float32) * result.to(tl.float32), 1)
    grad_scores = (dropped * tl.dot(grad, tl.trans(value)) - weights * delta[:, None]) * SCALE
    return grad_scores.to(key.dtype), dropped.to(key.dtype), query, key, grad


@triton.jit(do_not_specialize=["seed_index"])
def attention_backward(
    qkv: tensor, output: tensor, logsumexp: tensor, grad_output: tensor, grad_qkv: tensor,
    grad_bias: tensor, offsets: tensor, seeds: tensor, seed_index: tensor,
    HEADS: constexpr, RATE: constexpr,
) -> None:  # fmt: skip
    """The grid is (text, head, 2 * block): even programs do queries, odd ones keys and values."""
    WIDTH: constexpr = HEADS * HEAD_SIZE
    text, head, block = tl.program_id(0), tl.program_id(1), tl.program_id(2) // 2
    start = tl.load(offsets + text)
    length = tl.load(offsets + text + 1) - start
    if block * BLOCK < length:
        rows = block * BLOCK + tl.arange(0, BLOCK)
        base = qkv + start * (3 * WIDTH) + head * HEAD_SIZE
        grad_base = grad_qkv + start * (3 * WIDTH) + head * HEAD_SIZE
        bias_base = grad_bias + head * HEAD_SIZE + tl.arange(0, HEAD_SIZE)
        seed = tl.load(seeds + seed_index)
        if tl.program_id(2) % 2 == 0:
            grad_query = tl.zeros([BLOCK, HEAD_SIZE], tl.float32)
            for first in range(0, length, BLOCK):
                grad_scores, dropped, query, key, grad = compute_score_gradient(
                    base, output, grad_output, logsumexp, rows, first + tl.arange(0, BLOCK),
                    start, length, head, seed, HEADS, RATE,
                )  # fmt: skip
                grad_query += tl.dot(grad_scores, key)
            store_rows(grad_base, grad_query, rows, length, 3 * WIDTH)
            tl.atomic_add(bias_base, tl.sum(grad_query, 0), sem="relaxed")
        else:
            grad_key = tl.zeros([BLOCK, HEAD_SIZE], tl.float32)
            grad_value = tl.zeros([BLOCK, HEAD_SIZE], tl.float32)
            for first in range(0, length, BLOCK):
                grad_scores, dropped, query, key, grad = compute_score_gradient(
                    base, output, grad_output, logsumexp, first + tl.arange(0, BLOCK), rows,
                    start, length, head, seed, HEADS, RATE,
                )  # fmt: skip
                grad_key += tl.dot(tl.trans(grad_scores), query)
                grad_value += tl.dot(tl.trans(dropped), grad)
            store_rows(grad_base + WIDTH, grad_key, rows, length, 3 * WIDTH)
            store_rows(grad_base + 2 * WIDTH, grad_value, rows, length, 3 * WIDTH)
            tl.atomic_add(bias_base + WIDTH, tl.sum(grad_key, 0), sem="relaxed")
            tl.atomic_add(bias_base + 2 * WIDTH, tl.sum(grad_value, 0), sem="relaxed")
