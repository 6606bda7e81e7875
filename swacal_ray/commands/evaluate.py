"""`swacal evaluate`: a finished model on new labelled data."""

from swacal_ray.commands.outputs import OutputFolder
from swacal_ray.config import Flat
from swacal_ray.deploy.evaluation import evaluation_of
from swacal_ray.deploy.labelled import read_new, settings_for
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.metrics.predictions import with_model_id
from swacal_ray.reporting.in_use import evaluation_page
from swacal_ray.reporting.progress import Display
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder, Json


def evaluate(run: str, data: str, given: Flat, out: str | None, method: str | None) -> Json:
    folder, model = RunFolder(Folder.at(run).impatient()), Predictor.load(run, method).on_best_device()
    settings, files = settings_for(folder, model, given), out and OutputFolder(out, "evaluation")
    with Display() as display:
        new = read_new(data, settings, folder, model, display, only_test=True)
    figures, predictions = evaluation_of(model, new, settings.eval.bins)
    if files:
        files.write(
            figures, evaluation_page(folder.name, figures), with_model_id(predictions.to_table(), model.model_id)
        )
    return figures
