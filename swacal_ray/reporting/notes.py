"""What a reader should know besides the verdict: the decisions, and what held training back."""

import shlex

from swacal_ray.errors import some
from swacal_ray.redact import redact
from swacal_ray.store import Json

_MUCH_WAITING = 0.1


def describe_speed(speed: Json | None) -> list[str]:
    if not speed:
        return []
    rate, waiting = speed["samples_per_second"], speed["waiting"]
    line = f"Training ran at {rate:,.0f} samples a second, and waited for data {waiting:.0%} of the time."
    if waiting > _MUCH_WAITING and speed["streamed"]:
        line += (
            " To feed it faster, give the cluster more CPUs, lower data.size or data.frames, or put data.cache nearer."
        )
    elif waiting > _MUCH_WAITING:
        line += " The data was in memory, so a larger train.batch_size would help most."
    return [line]


def describe_unknown(rule: Json | None) -> list[str]:
    if not rule:
        return []
    line = (
        f"An input with a novelty over {rule['threshold']:.3g} is called unknown: by {rule['examples']:,} examples of "
        f"val, at most {100 * rule['share']:.2g}% of ordinary ones are"
    )
    seen = [f"{rule['flagged'][name]:.1%} of {name}" for name in ("test", "shift", "open") if name in rule["flagged"]]
    return [f"{line}. That is {', '.join(seen)}." if seen else f"{line}."]


def describe_next(model: str | None) -> list[str]:
    run = shlex.quote(redact(model or "").removesuffix("/model"))
    return [f"Next: swacal predict {run} FOLDER --out predictions.csv, or see the report for a threshold."] * bool(
        model
    )


def describe_suspects(issues: Json | None) -> list[str]:
    count = issues["count"] if issues else 0
    return [f"label_issues.csv lists {count:,} example(s) whose label is disputed, the most suspect first."] * bool(
        count
    )


def describe_decisions(decisions: Json) -> list[str]:
    lines = []
    if rule := decisions.get("answer"):
        lines.append(_describe_answers(rule))
    if rule := decisions.get("set"):
        lines.append(_describe_sets(rule))
    if rule := decisions.get("flag"):
        lines.append(
            f"Flag {rule['class']} at a probability of {rule['threshold']:.6g} or more: with 95% confidence, that "
            f"finds at least {100 * rule['sensitivity']:g}% of them"
        )
        if (test := rule.get("test")) and None not in (test["sensitivity"], test["specificity"]):
            lines[-1] += (
                f"; on the test split {test['sensitivity']:.1%} of {test['positives']:,}, "
                f"and it flags {1 - test['specificity']:.1%} of the others"
            )
    if any("grouped" in rule for rule in decisions.values()):
        counts = [_basis(rule) for rule in decisions.values() if "examples" in rule]
        basis = " and ".join(dict.fromkeys(counts)) or "the examples"
        lines.append(f"That rests on {basis} in calib, and holds only for inputs that are drawn as those were")
    if any(rule.get("grouped") for rule in decisions.values()):
        lines.append("The guarantee counts each group once: it is for one example from a new group")
    return [f"{line}." for line in lines]


def _describe_answers(rule: Json) -> str:
    line, test = f"Answer at a confidence of {rule['threshold']:.6g} or more", rule.get("test") or {"error": None}
    seen = (
        test["error"] is not None and f"{test['answered']:.1%} of the test split, where {test['error']:.1%} are wrong"
    )
    if "max_error" not in rule:
        return f"{line}, with no guarantee" + (f". That answers {seen}" if seen else "")
    line += f": with 95% confidence, errors then stay under {100 * rule['max_error']:g}%"
    return f"{line}. That answers {rule['answered']:.1%} of calib" + (f", and {seen}" if seen else "")


def _basis(rule: Json) -> str:
    return f"{rule['examples']:,} examples" + (f" of {rule['class']}" if "class" in rule else "")


def _describe_sets(rule: Json) -> str:
    promise, by_class = f"the truth at least {100 * rule['coverage']:g}% of the time", "always" in rule
    if by_class:
        line = f"Sets hold {promise}, for each class"
        line += (
            f" ({some(rule['always'])} had too few examples in calib, and is in every set)" if rule["always"] else ""
        )
    else:
        line = f"Sets of the top class and all with a probability of {rule['threshold']:.6g} or more hold {promise}"
    if test := rule.get("test"):
        worst = f" ({test['least_coverage']:.1%} for the worst class)"
        line += f"; on the test split {test['coverage']:.1%}{worst}, with {test['size']:.2f} classes on average"
    return line
