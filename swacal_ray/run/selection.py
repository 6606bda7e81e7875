"""Chooses the method to ship. Only what was measured on the validation split ever reaches this file."""

from collections.abc import Sequence

from swacal_ray.methods.spec import Candidate


def select(among: Sequence[Candidate], max_forward_passes: int) -> Candidate:
    """The least cross-validated NLL within the budget, if any is. A tie goes to the earlier, simpler candidate."""
    among = [candidate for candidate in among if not candidate.facts.get("gives_up")]
    return min(among, key=lambda candidate: merit(candidate.spec.forward_passes, candidate.cv_nll, max_forward_passes))


def merit(forward_passes: int, cv_nll: float, max_forward_passes: int) -> tuple[bool, float]:
    """Sorts the best first."""
    return forward_passes > max_forward_passes, cv_nll


def with_best_scorer(chosen: Candidate, among: Sequence[Candidate]) -> Candidate:
    """`chosen`, or its answers with the confidence of a scorer that has earned its place. NLL is blind to that."""
    twins = [
        c for c in among if (c.branch, c.method) == (chosen.branch, chosen.method) and c.facts.get("beats_softmax")
    ]
    return min(twins, key=lambda c: c.facts["confidence_loss"]) if twins and chosen.spec.scorers else chosen
