"""Writes `model/`: the selected method with all that it needs, and the decisions that the settings ask for."""

from collections.abc import Mapping
from functools import partial

from swacal_ray.calibration.decisions import certify, with_outcomes
from swacal_ray.calibration.fitted import Fitted
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.data.shift import SHIFT
from swacal_ray.methods.card import CARD, Card, tensors_of
from swacal_ray.methods.code_check import network_witness
from swacal_ray.methods.identity import model_id
from swacal_ray.methods.model import build_members
from swacal_ray.methods.reference import Reference
from swacal_ray.methods.spec import ModelSpec, Stored
from swacal_ray.metrics import Predictions
from swacal_ray.run.publication import Publication
from swacal_ray.run.unknowns import Unknowns
from swacal_ray.stages.plan import Plan
from swacal_ray.store.documents import encode_json, encode_table
from swacal_ray.store.tensors import encode_tensors, notes_of, read_tensors
from swacal_ray.swa.weights import cpu_copy


def ship(
    plan: Plan, spec: ModelSpec, predicted: Mapping[str, Predictions], unknowns: Unknowns | None, out: Publication
) -> tuple[Card, list[str]]:
    """Also returns why any decision that was asked for is missing."""
    root, evidence = plan.run.root, {split: Evidence.of(predicted.get(split)) for split in ("calib", "val")}
    rules, refusals = certify(plan.settings.decide, evidence["calib"], evidence["val"], spec.classes)

    for split in (split for split in ("test", SHIFT) if split in predicted):
        rules = with_outcomes(rules, predicted[split], spec.classes, split)

    def copied(source: str, name: str) -> str:
        notes_of(data := root.read(source), str(root / source))
        return out.write_named(name, data)

    def whole(source: str, name: str) -> str:
        if not spec.frozen:
            return copied(source, name)
        return out.write_named(name, encode_tensors(read_tensors(root, spec.frozen)[0] | read_tensors(root, source)[0]))

    card = Card(
        **spec.model_dump(exclude={"members", "frozen", "decisions"}),
        members=[whole(file, f"weights-{number}.safetensors") for number, file in enumerate(spec.members)],
        decisions=rules,
        evidence={},
        witness=_witness(spec, plan),
    )
    for stored in card.fitted:
        stored.file = stored.file and copied(stored.file, stored.file.rpartition("/")[2])
    if unknowns:
        card = card.but(novelty=write_part(unknowns.novelty, out), unknown=unknowns.rule)
    return write_card(card, evidence, unknowns.reference if unknowns else None, out), refusals


def write_part(fitted: Fitted, out: Publication) -> Stored:
    name = fitted.part.name
    return Stored(part=name, file=out.write_named(f"{name}.safetensors", encode_tensors(cpu_copy(fitted.state))))


def write_card(card: Card, evidence: Mapping[str, Evidence], reference: Reference | None, out: Publication) -> Card:
    """Last, as it switches to the new model."""
    files = {
        name: out.write_named(f"evidence-{name}.parquet", encode_table(e.to_table())) for name, e in evidence.items()
    }
    if reference:
        card = card.but(reference=out.write_named("reference.safetensors", encode_tensors(reference.tensors)))
    card = card.but(evidence=files, model_id=model_id(card, tensors_of(out.run.model)))
    out.write(f"model/{CARD}", encode_json(card.model_dump(mode="json")))
    return card


def _witness(spec: ModelSpec, plan: Plan) -> list[float] | None:
    if not spec.architecture.is_users:
        return None
    (first,) = build_members(spec.but(members=spec.members[:1]), partial(read_tensors, plan.run.root))
    return network_witness(first, spec.architecture)
