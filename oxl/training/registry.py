"""The recipes by name. Other modules read a recipe's fields and do not compare its name."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oxl import encoders
from oxl.training import settings
from oxl.training.estimator import Estimator, FittedModel


@dataclass(frozen=True)
class Recipe:
    estimator_class: str
    """`module:class` in this package. It is imported on first use, so planning needs no torch."""
    settings_class: type[settings.RecipeSettings] | None = None
    intermediate_recipe: str | None = None
    """The recipe that trains its intermediate model. None if it cannot start from one."""
    supports_joint: bool = False
    supports_zero_shot: bool = False
    binary_only: bool = False
    requires_sources: bool = False
    single_threaded: bool = False
    caches_weights: bool = False
    members: tuple[str, ...] = ()
    """The recipes that `oxl train` stacks for this one. Empty if that command does not offer it."""
    model_class: str = ""
    """`module:class` of its `FittedModel`, if it can be a member."""

    @property
    def uses_encoder(self) -> bool:
        return issubclass(self.settings_class or object, settings.Settings)

    @property
    def trains_encoder(self) -> bool:
        return issubclass(self.settings_class or object, settings.FinetuneSettings)

    def build_estimator(
        self, values: settings.RecipeSettings | None, encoder: str = "", language_code: str = ""
    ) -> Estimator:
        estimator_class = pkgutil.resolve_name(f"{__package__}.{self.estimator_class}")
        return estimator_class.from_settings(values, encoder, language_code)

    def load_model(self, directory: Path, entry: dict[str, Any]) -> FittedModel:
        return pkgutil.resolve_name(f"{__package__}.{self.model_class}").load(directory, entry)

    def list_members(self, encoder_names: Sequence[str]) -> list[tuple[str, str]]:
        """Return (recipe, encoder) pairs. A recipe that uses an encoder occurs once for each."""
        return [
            (name, encoder)
            for name in self.members
            for encoder in (encoder_names if RECIPES[name].uses_encoder else [""])
        ]


RECIPES = {
    "majority": Recipe("baselines:MajorityEstimator"),
    "svm": Recipe(
        "svm:SvmEstimator",
        settings.SvmSettings,
        supports_joint=True,
        members=("svm",),
        model_class="svm:CharacterSvm",
    ),
    "probe": Recipe(
        "probe:ProbeEstimator",
        settings.ProbeSettings,
        intermediate_recipe="probe",
        supports_joint=True,
        supports_zero_shot=True,
        single_threaded=True,
        members=("probe",),
        model_class="probe:ProbeEnsemble",
    ),
    "finetune": Recipe(
        "finetune:FinetuneEstimator",
        settings.FinetuneSettings,
        intermediate_recipe="finetune",
        supports_joint=True,
        supports_zero_shot=True,
        caches_weights=True,
        members=("finetune",),
        model_class="export:FinetunedModel",
    ),
    "stack": Recipe(
        "stacking:StackEstimator",
        settings.StackSettings,
        "probe",
        binary_only=True,
        members=("probe", "svm"),
    ),
    "adapt": Recipe(
        "adaptation:AdaptEstimator",
        settings.AdaptSettings,
        "probe",
        supports_zero_shot=True,
        binary_only=True,
        requires_sources=True,
        single_threaded=True,
    ),
    "setfit": Recipe("setfit:SetfitEstimator", settings.SetfitSettings, binary_only=True),
}


def build_settings(recipe: str, encoder: str, overrides: dict[str, Any]) -> settings.RecipeSettings:
    """Return a recipe's default settings for `encoder`, updated with `overrides`."""
    settings_class = RECIPES[recipe].settings_class or settings.RecipeSettings
    if "layer" in settings_class.model_fields and (spec := encoders.KNOWN.get(encoder)):
        overrides = {"layer": spec.probe_layer} | overrides
    return settings_class.parse_options(overrides, "setting")
