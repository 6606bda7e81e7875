"""`swacal study`: the article's comparison of confidence networks."""

from functools import partial

from swacal_ray.commands.driver import Driver, repairing
from swacal_ray.config import Settings, changed
from swacal_ray.events import Counted, Notice
from swacal_ray.reporting import study as views
from swacal_ray.store import Json
from swacal_ray.study.criteria import MODELS
from swacal_ray.study.plan import RESULTS, StudyPlan, fit_problem
from swacal_ray.study.problems import Problem


@repairing
def study(settings: Settings) -> None:
    if settings.cluster.executor == "auto":  # each fit has one thread, so even two cores gain by Ray
        settings = changed(settings, {"cluster.executor": "ray"})
    plan = StudyPlan(settings)
    with Driver(settings) as driver:
        plan.run.check_identity(plan.identity, plan.data_label)
        driver.display(Notice(f"Study: {plan.run.root}"))
        driver.claim(plan, lambda: views.study_parent(plan))
        missing, total = plan.missing(), len(MODELS) * len(plan.problems)
        progress = Counted("Fitting", total - len(MODELS) * len(missing), total)

        def keep(problem: Problem, rows: list[Json]) -> Counted:
            plan.store(problem, rows)
            return progress.add(len(rows))

        if missing:
            driver.display(progress)
            driver.map(partial(fit_problem, loss=settings.confidence.loss), missing, keep)
        rows = plan.conclude(run := driver.concluding(plan, {}))
        run.write_page(views.render_study(plan.run.name, rows))
        places = driver.publish(plan, lambda: views.study_records(plan, rows))
    views.print_study(rows, {"Results": str(plan.run.root / RESULTS)} | places)
