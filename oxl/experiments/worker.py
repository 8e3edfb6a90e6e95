"""The tasks of a worker process. Only workers import torch, and only when a task needs it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from oxl import encoders, paths, process
from oxl.corpora import corpus
from oxl.errors import OxlError
from oxl.experiments.data import SplitId, list_splits, load_texts
from oxl.experiments.executor import execute_job, load_trained_model
from oxl.experiments.jobs import Job
from oxl.experiments.run import Run
from oxl.experiments.store import Store
from oxl.training.cost_estimate import CostEstimate

RESUME_HINT = "Finished runs are stored, and the same command resumes the rest."
OUT_OF_MEMORY = (
    "Training ran out of memory. Close other programs, or lower --jobs, or else 'max_tokens' or "
    f"'batch_size' in 'settings'. {RESUME_HINT}"
)


@dataclass
class PreflightReport:
    device: str
    gpu_bytes: list[int]
    errors: list[str] = field(default_factory=list)
    costs: dict[str, CostEstimate] = field(default_factory=dict)  # by job key
    unencoded: list[tuple[Job, SplitId]] = field(default_factory=list)


def run_preflight(jobs: list[Job], load_weights: bool) -> PreflightReport:
    """Inspect the hardware, the encoders and the cache. Nothing is trained."""
    costs, jobs_by_model = {job.key: CostEstimate() for job in jobs}, defaultdict(list)
    for job in jobs:
        if settings := job.runs[0].neural_settings:
            jobs_by_model[job.recipe, job.runs[0].encoder, settings].append(job)
    if not jobs_by_model:
        return PreflightReport("CPU", [], costs=costs)

    from oxl.training import hardware
    from oxl.training.pretrained import PretrainedEncoder
    from oxl.training.profiling import estimate_cost

    device = hardware.get_default_device()
    unencoded: dict[tuple, tuple[Job, SplitId]] = {}
    report = PreflightReport(
        hardware.get_device_name(device), hardware.list_gpu_memory(), [], costs
    )
    for (recipe, name, settings), model_jobs in jobs_by_model.items():
        spec, estimator = encoders.KNOWN.get(name, encoders.EncoderSpec(name)), None
        shape = spec.layers, spec.width, spec.vocabulary
        try:
            config = PretrainedEncoder(name).config
            shape = config.num_hidden_layers, config.hidden_size, config.vocab_size
            estimator = recipe.build_estimator(settings, name)
            for encoder_name in (name, *getattr(settings, "more", ())) if load_weights else ():
                PretrainedEncoder(encoder_name).preload()
        except OxlError as error:
            report.errors.append(str(error))
        cost = estimate_cost(settings, *shape, device, getattr(estimator, "engine", "stock"))
        costs |= {job.key: cost for job in model_jobs}
        if not recipe.trains_encoder:
            states = getattr(estimator, "states", None)
            users = {s: job for job in model_jobs for run in job.runs for s in list_splits(run)}
            for split, job in users.items():
                entry = corpus(split[0])
                path = states and entry.present and states.get_cache_path(load_texts(split))
                if not (path and path.exists()):
                    key = name, *settings.model_dump(include={"layer", "max_tokens"}).values()
                    unencoded.setdefault((*key, entry.base, split[1]), (job, split))
    report.unencoded = list(unencoded.values())
    return report


@contextmanager
def _translate_resource_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OxlError(
            f"Training could not write or read a file: {error}. Free disk space, or move the cache "
            f"({paths.get_cache_directory()}) with OXL_CACHE and the store with OXL_STORE. "
            f"{RESUME_HINT}"
        ) from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "memory" in str(error).lower():
            raise OxlError(OUT_OF_MEMORY) from None
        raise


def encode_split(run: Run, split: SplitId, thread_count: int) -> None:
    """Write a split's encoder states to the cache."""
    import torch

    from oxl.training.probe import ProbeEstimator

    torch.set_num_threads(thread_count)
    with _translate_resource_errors():
        ProbeEstimator.from_settings(run.settings, run.encoder).transform(load_texts(split))


def train_job(job: Job, store: Store, thread_count: int) -> None:
    if job.recipe.uses_encoder:
        import torch

        process.tune_memory_management()
        torch.set_num_threads(1 if job.recipe.single_threaded else thread_count)
    with _translate_resource_errors():
        execute_job(job, store)


def explain_predictions(run: Run, texts: list[str]) -> list[tuple]:
    from oxl.training.attribution import compute_attention, compute_word_importance

    with _translate_resource_errors():
        estimator = load_trained_model(run)
        return compute_attention(estimator, texts) + compute_word_importance(estimator, texts)
