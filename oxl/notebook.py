"""A chapter's parameters, checked inside the notebook so that plain papermill is safe too."""

import ast
from typing import Any, Literal, Self

from IPython.core.getipython import get_ipython
from pydantic import Field, field_validator

from oxl.errors import OxlError
from oxl.experiments.costs import Costs
from oxl.experiments.hasoc import Hasoc
from oxl.experiments.parameters import Overrides, UniqueList
from oxl.experiments.plans import Study
from oxl.experiments.run import NONE, CorpusId, Encoder, Seed, Size, TargetId
from oxl.training.settings import NonBooleanInt

INJECTED_CELL_PREFIX = "# Parameters\n"
"""The first line of the cell that papermill injects."""


class Parameters(Study, Hasoc):
    """Every parameter of the book. A chapter takes those that its parameters cell names."""

    compare_with: UniqueList[Encoder] = ()
    compare_at: Size = "10%"
    tuned: Encoder = "minilm"
    example_encoder: Encoder = "minilm"
    train_missing: bool = False
    retrain: bool = False
    language: CorpusId = "en"
    source: CorpusId = "en"
    target: CorpusId = "de"
    layer: NonBooleanInt = Field(8, ge=1)
    sentence: str = Field("", max_length=2000)
    measurements: str = ""
    cheap_encoder: Encoder = Field(Costs().cheap_encoder, min_length=1)
    larger: UniqueList[Encoder] = Costs().larger
    few: UniqueList[Size] = Costs().few
    few_seeds: UniqueList[Seed] = Field(Costs().few_seeds, min_length=1)
    unseen: UniqueList[TargetId] = ()
    timings: str = ""
    system: Literal["default", "svm", "probe", "finetune mbert"] = "default"
    file: str = Field("da", min_length=1)
    reading: Overrides = {}  # noqa: RUF012

    @field_validator("compare_at")
    @classmethod
    def _reject_zero_size(cls, size: str) -> str:
        if size == NONE:
            raise ValueError("the comparison needs some target labels")
        return size

    @property
    def curve_sizes(self) -> tuple[str, ...]:
        """The points of a learning curve."""
        return (NONE, *self.sizes, self.compare_at)

    @property
    def costs(self) -> Costs:
        return Costs(
            **{name: getattr(self, name) for name in Costs.model_fields if name != "parts"}
        )

    def split_by_encoder(self) -> list[Self]:
        """This study for `encoder`, then for each of `compare_with`."""
        names = dict.fromkeys([self.encoder, *self.compare_with])
        return [self.but(encoder=name) for name in names]


def get_assigned_names(source: str) -> list[str]:
    """The variables that a cell sets."""
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return [ast.unparse(target) for node in assignments for target in node.targets]


def parameters(**values: Any) -> Parameters:
    """Validate a chapter's parameters, and reject any other that papermill was given."""
    shell = get_ipython()
    for cell in shell.user_ns["In"] if shell else ():
        if cell.startswith(INJECTED_CELL_PREFIX):
            reject_unknown_parameters(get_assigned_names(cell), list(values))
    return Parameters.parse_options(values)


def reject_unknown_parameters(names: list[str], known: list[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise OxlError(f"Unknown parameter '{unknown[0]}'. Known: {', '.join(known)}.")
