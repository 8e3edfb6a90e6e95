"""The lab's self-checks. Each calls the student's function of the same name on small cases."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oxl.display.page import Html, say

Case = tuple[tuple, Any, str]
"""The arguments, the expected value, and a hint."""


def _run_cases(function: Callable, cases: Sequence[Case]) -> Html:
    for arguments, expected, hint in cases:
        try:
            actual = function(*arguments)
        except Exception as error:  # a student's code can raise any exception
            return say(f"**Not yet.** Your function raised `{error!r}`. {hint}")
        if actual is None:
            return say("**Not answered yet.** Fill in the function, and have it `return` a value.")
        if not _is_close(actual, expected):
            return say(f"**Not yet.** It gives `{reprlib.repr(actual)}`, not `{expected}`. {hint}")
    return say("**Correct.**")


def _is_close(actual: Any, expected: Any) -> bool:
    try:
        return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, atol=1e-3)
    except (TypeError, ValueError):
        return False


def tokens_a_word(function: Callable) -> Html:
    """Check `function(texts, tokenize)` with a tokenizer that makes a token of each letter."""

    def split_letters(text: str) -> list[str]:
        return list("".join(text.split()))

    hint = "The texts `ab cd` and `efghi` have 3 words and 9 letters: divide the two totals."
    return _run_cases(function, [((["ab cd", "efghi"], split_letters), 3, hint)])


def macro_f1(function: Callable) -> Html:
    """Check `function(gold, predicted)`."""
    gold = np.array([0, 0, 0, 1, 1])
    hint = "With labels 0, 0, 0, 1, 1 and predictions"
    return _run_cases(
        function,
        [
            ((gold, np.array([0, 0, 1, 1, 1])), 0.8, f"{hint} 0, 0, 1, 1, 1, each class has 4/5."),
            ((gold, np.zeros(5, int)), 0.375, f"{hint} of 0 alone, the classes have 3/4 and 0."),
        ],
    )


def labels_needed(function: Callable) -> Html:
    """Check `function(curve, level)`."""
    curve = {16: 0.5, 64: 0.6, 256: 0.58, 635: 0.7}
    return _run_cases(
        function,
        [
            ((curve, 0.59), 64, f"In `{curve}`, which is the first size to reach 0.59?"),
            ((curve, 0.7), 635, "A score that equals the level reaches it."),
        ],
    )


def train_step(function: Callable) -> Html:
    """Check `function(model, optimizer, vectors, labels)` on two weights that start at 0."""
    import torch

    def run_steps(step_count: int, quantity: str) -> Any:
        model = torch.nn.Linear(1, 2, bias=False)
        torch.nn.init.zeros_(model.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        for _ in range(step_count):
            loss = function(model, optimizer, torch.tensor([[1.0], [2.0]]), torch.tensor([0, 1]))
        if loss is None:
            return None
        value = loss if quantity == "loss" else model.weight[:, 0]
        return torch.as_tensor(value).detach().double().round(decimals=3).tolist()

    return _run_cases(
        run_steps,
        [
            ((1, "loss"), 0.693, "Return the mean cross-entropy of the logits before the step."),
            ((1, "weights"), [-0.25, 0.25], "These are the weights. Call `backward`, then `step`."),
            (
                (2, "weights"),
                [-0.208, 0.208],
                "These are the weights after step 2. Call `zero_grad`.",
            ),
        ],
    )


def train_two_stages(function: Callable) -> Html:
    """Check `function(model, source_batches, target_batches, create_optimizer, train_step)`.

    The last two arguments are mocks that record their calls.
    """
    import torch

    def record_calls(quantity: str) -> list | None:
        model, calls, optimizers = torch.nn.Linear(1, 2), [], []

        def create_optimizer(optimized: Any) -> Any:
            optimizers.append(torch.optim.SGD(optimized.parameters()))
            return optimizers[-1]

        def record_step(trained: Any, optimizer: Any, vectors: Any, labels: Any) -> float:
            call = {"batch": vectors, "optimizer": 1 + optimizers.index(optimizer)}
            calls.append(call | {"model": trained is model})
            return 0.0

        batches = [(number, None) for number in range(1, 6)]
        returned = function(model, batches[:3], batches[3:], create_optimizer, record_step)
        return None if returned is None else [call[quantity] for call in calls]

    return _run_cases(
        record_calls,
        [
            (("batch",), [1, 2, 3, 4, 5], "Train on the source's batches 1 to 3, then on 4 and 5."),
            (("model",), [True] * 5, "Every step must train the model that you were given."),
            (("optimizer",), [1, 1, 1, 2, 2], "Create one new optimizer for each stage."),
        ],
    )


def worst_errors(function: Callable) -> Html:
    """Check `function(probabilities, gold, count)`."""
    probabilities, gold = np.array([0.9, 0.2, 0.6, 0.05]), np.array([1, 1, 0, 1])
    hint = "For probabilities 0.9, 0.2, 0.6, 0.05 and labels 1, 1, 0, 1, sort by their distance."
    return _run_cases(function, [((probabilities, gold, 3), [3, 1, 2], hint)])
