"""The results of an adapted model, in the shape of any run's."""

from swacal_ray.calibration.decisions import with_outcomes
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.config import Settings
from swacal_ray.deploy.adapting import UNCHANGED, Adapted
from swacal_ray.methods.card import Card, read_card, read_named
from swacal_ray.methods.reference import Reference
from swacal_ray.methods.spec import SHARED
from swacal_ray.metrics import nll_difference, score
from swacal_ray.metrics.classes import by_class, confusion, prevalence_only
from swacal_ray.metrics.predictions import with_model_id
from swacal_ray.run.publication import Publication
from swacal_ray.run.shipping import write_card, write_part
from swacal_ray.store import Folder, Json
from swacal_ray.store.documents import encode_table


def results_of(
    adapted: Adapted,
    source: Folder,
    test: Evaluated | None,
    digests: dict[str, str],
    settings: Settings,
    out: Publication,
) -> Json:
    """`source` is the former `model/`. Without a `test` split, the cross-fitted predictions stand in for one."""
    before, classes, bins = copied(source, out), adapted.model.classes, settings.eval.bins
    tested = {
        name: adapted.predictions(name, test) if test else adapted.marked(option.cross_fitted)
        for name, option in adapted.options.items()
    }
    methods, cards = {}, {}
    for name, option in adapted.options.items():
        cards[name] = card = before.but(method=name, unknown=adapted.unknown, decisions={})
        if option.fitted:  # a learned confidence knows nothing of the new place
            adaptations = [*before.adaptations, write_part(option.fitted, out)]
            cards[name] = card = card.but(adaptations=adaptations, scorers={}, confidence=None)
        methods[name] = {
            "forward_passes": card.forward_passes,
            "temperature": option.fitted and option.fitted.state["temperature"].item(),
            "cv_nll": float(option.cross_fitted.nll.mean()),
            "val": score(option.cross_fitted, bins),
            "test": score(tested[name], bins),
            "nll_difference": nll_difference(tested[name], tested[UNCHANGED]),
            "blueprint": _blueprint(card),
        }

    chosen, (rules, refusals) = tested[adapted.selected], adapted.certified(settings.decide)
    card = cards[adapted.selected].but(decisions=with_outcomes(rules, chosen, classes))
    card = write_card(card, adapted.evidence, Reference.of(adapted.calib or adapted.val), out)
    for name, predictions in tested.items():
        table = predictions.to_table().append_column("digest", [[digests[one] for one in predictions.ids]])
        table = with_model_id(table, card.model_id) if name == adapted.selected else table
        out.write(f"predictions/{name}.test.parquet", encode_table(table))
    splits = {"val": adapted.val, "calib": adapted.calib, "test": test}
    return {
        "classes": classes,
        "selected": adapted.selected,
        "model_id": card.model_id,
        "reference": UNCHANGED,
        "methods": methods,
        "decisions": card.decisions,
        "unknown": adapted.unknown | {"flagged": {}},
        "by_class": by_class(chosen, classes, bins),
        "confusion": confusion(chosen),
        "prevalence_only": prevalence_only(chosen, adapted.val.plain.labels, bins),
        "splits": {name: len(split.plain.labels) for name, split in splits.items() if split},
        "architecture": vars(card.architecture),
        "notes": [
            f"Withdrawn: {why.partition(' Raise ')[0]} Adapt with more labels to get it back." for why in refusals
        ],
    }


def copied(source: Folder, out: Publication) -> Card:
    card = read_card(source)
    for name in (name for name in card.files if name not in card.evidence.values()):
        out.write(f"model/{name}", read_named(source, name))
    return card


def _blueprint(card: Card) -> Json:
    """With paths that start at the run folder."""
    copy = card.model_copy(deep=True)
    for stored in copy.fitted:
        stored.file = stored.file and f"model/{stored.file}"
    copy = copy.but(members=[f"model/{name}" for name in card.members])
    return copy.model_dump(mode="json", exclude={*SHARED, "evidence", "reference", "witness"})
