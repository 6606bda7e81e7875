"""From a command to the plan of its run."""

from dataclasses import replace

from swacal_ray.calibration import CALIBRATORS, SCORERS, Calibrator, Scorer
from swacal_ray.calibration.decisions import positive_classes
from swacal_ray.config import Flat, Settings, changed, differing, fingerprint, settings_of
from swacal_ray.data.dataset import Dataset
from swacal_ray.data.slices import slices
from swacal_ray.errors import InputError
from swacal_ray.methods import METHODS, Method
from swacal_ray.parts import find
from swacal_ray.redact import redact_uri
from swacal_ray.stages import format1
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder, read_input
from swacal_ray.user_code import code_digests, digest


def completed(settings: Settings) -> Settings:
    """With the defaults of the methods that they name. A part that is not there is refused before any data is read."""
    for name in settings.eval.calibrators:
        find(name, CALIBRATORS, Calibrator)
    for name in settings.eval.scorers:
        if name in SCORERS or find(name, SCORERS, Scorer).learns_from not in ("train", "val"):
            raise InputError(
                f"eval.scorers takes classes that learn from train or val. For {name}, set confidence.kind."
            )
    if differing(settings_of(settings, "train.optimizer", "augment.policy")):  # else PyTorch can wait
        from swacal_ray.training.augmentations import augmentation_of
        from swacal_ray.training.optimizers import OPTIMIZERS, Optimizer

        find(settings.train.optimizer, OPTIMIZERS, Optimizer)
        augmentation_of(settings)
    for method in _named_methods(settings):
        settings = method.complete(settings)
    return settings


def plan_run(settings: Settings, dataset: Dataset, shift: Dataset | None = None) -> Plan:
    """Refuses now what the data cannot do, and not after training."""
    if (settings.train.minutes or settings.train.epoch_steps) and not len(dataset.splits["train"]):
        raise InputError("There is no training data, so leave out train.minutes and train.epoch_steps.")
    if settings.decide.sensitivity:
        positive_classes(settings.decide, dataset.classes, dataset.splits["val"].labels)
    for column in settings.eval.slice_by:
        slices(dataset.splits["test"].extra, column)
    storage, count = Folder.at(settings.storage), max((m.seeds(settings) for m in _named_methods(settings)), default=1)
    seeds = tuple(range(settings.seed, settings.seed + count))
    # The workers get the plan, and have no use for an address that may hold a password.
    addresses = {"tracking.uri": settings.tracking.uri, "cluster.address": settings.cluster.address}
    settings = changed(settings, {key: address and redact_uri(address) for key, address in addresses.items()})
    plan = Plan(settings, dataset, shift, contents_of(settings), RunFolder(storage), seeds)
    if settings.train.probe and plan.steps_per_pass * settings.tail_epochs < 4:  # two cycles take four steps
        plan = plan.with_settings({"train.batch_size": max(len(dataset.splits["train"]) // 4, 2)})
    fitting = plan.steps_per_pass * settings.tail_epochs // 2
    if settings.swa.cycle_epochs is None and 2 <= fitting < settings.cycles:  # a small data set gets fewer cycles
        plan = plan.with_settings({"swa.cycle_epochs": settings.tail_epochs / fitting})

    name = settings.name or f"{settings.recipe}-{fingerprint(plan.identity)[:8]}"
    if not settings.name and (former := format1.run_name(plan)) and RunFolder(storage / former).config():
        name = name if "model imports" in RunFolder(storage / former).differences(plan.identity) else former
    run = RunFolder(storage / name)
    run.check_identity(plan.identity, plan.data_label)
    config = run.config()
    if settings.train.minutes and not settings.train.epoch_steps and config:
        plan = plan.with_settings({"train.epoch_steps": config["train"]["epoch_steps"]})
    return replace(plan, run=run, began_in_format_1=config.get("run", {}).get("first_format") == 1)


def _named_methods(settings: Settings) -> list[Method]:
    return [find(name, METHODS, Method)() for name in settings.eval.extra_methods]


def contents_of(settings: Settings) -> Flat:
    contents: Flat = {}
    for key, file in (("model.pretrained", settings.pretrained), ("model.checkpoint", settings.model.checkpoint)):
        try:
            contents |= {key: digest(read_input(file))} if isinstance(file, str) else {}
        except InputError as error:
            raise InputError(f"{key}={error}") from None
    code = {
        "model": settings.model.name,
        "optimizer": settings.train.optimizer,
        "augmentation": settings.augment.policy,
    }
    for what, reference in code.items():
        contents |= dict(zip((f"{what} code", f"{what} imports"), code_digests(reference).values(), strict=False))
    return contents
