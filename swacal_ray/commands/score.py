"""`swacal score`: the metrics of a run's report, for any model's predictions."""

import json

from swacal_ray.commands.outputs import check_output
from swacal_ray.data.codec import suffix
from swacal_ray.metrics import score
from swacal_ray.metrics.scores import score_top_label, shared
from swacal_ray.reporting.terminal import print_scores
from swacal_ray.scoring.arrays import TopLabel
from swacal_ray.scoring.files import read_predictions
from swacal_ray.store import Folder


def score_file(file: str, bins: int, as_json: bool, plot: str | None, force: bool = False) -> None:
    predictions = read_predictions(file)
    if plot:
        check_output("--plot", plot, force)
    if isinstance(predictions, TopLabel):
        units = None if predictions.units is None else shared(predictions.units)
        scores = score_top_label(predictions.confidence, predictions.correct, bins, units)
        note = "NLL, Brier score and class-wise ECE are left out: they need every class's probability."
    else:
        scores = score(predictions, bins)
        note = "" if "nll" in scores else "NLL is left out: a true class has a probability of 0, so it is infinite."
    if plot:
        from swacal_ray.reporting.plots.reliability import reliability
        from swacal_ray.reporting.plots.style import encode

        folder, name = Folder.holding(plot)
        folder.write(name, encode(reliability({Folder.holding(file)[1]: scores}), suffix(plot)[1:]))
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores, note)
