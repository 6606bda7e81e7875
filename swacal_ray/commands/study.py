"""`swacal study`: the article's comparison of confidence networks."""

import itertools

from swacal_ray.commands.driver import Driver
from swacal_ray.config.schema import Settings
from swacal_ray.pipeline.events import Counted, Notice
from swacal_ray.reporting import study as views
from swacal_ray.store.folder import Json
from swacal_ray.store.run import PAGE
from swacal_ray.study.criteria import MODELS
from swacal_ray.study.plan import RESULTS, StudyPlan
from swacal_ray.study.problems import Problem


def study(settings: Settings) -> None:
    plan = StudyPlan(settings)
    with Driver(settings) as driver:
        plan.run.check_identity(plan.identity)
        driver.display(Notice(f"Study: {plan.run.root}"))
        driver.claim(plan, views.study_parent)
        if missing := plan.missing():
            _fit(plan, missing, driver)
        driver.concluding(plan)
        rows = plan.conclude()
        plan.run.root.write(PAGE, views.render_study(plan.run.name, rows).encode())
        places = driver.publish(plan, *views.study_records(plan, rows))
    views.print_study(rows, {"Results": str(plan.run.root / RESULTS)} | places)


def _fit(plan: StudyPlan, missing: list[Problem], driver: Driver) -> None:
    from swacal_ray.cluster.study import fit_problems

    settings, post, total = plan.settings, driver.session.post, len(MODELS) * len(plan.problems)
    done = itertools.count(total - len(MODELS) * len(missing), len(MODELS))

    def keep(problem: Problem, rows: list[Json]) -> None:
        plan.store(problem, rows)
        post(Counted("Fitting", next(done), total))

    driver.display(Counted("Fitting", next(done), total))
    driver.watch(lambda: fit_problems(missing, settings.confidence.loss, settings.cluster.retries, keep), "a CPU")
