"""The program itself, and the kinds of argument that its commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from swacal_ray import api
from swacal_ray.config.load import shipped_recipes
from swacal_ray.redact import redact, redact_uri
from swacal_ray.version import __version__


class _Discreet(TyperGroup):
    """A usage error quotes the words that it is about, and those may hold a password."""

    def make_context(self, info_name: str | None, args: list[str], *rest: Any, **options: Any) -> Any:
        self._words = list(args)
        with self._masking():
            return super().make_context(info_name, args, *rest, **options)

    def invoke(self, ctx: Any) -> Any:
        with self._masking():
            return super().invoke(ctx)

    @contextmanager
    def _masking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                for word in self._words:
                    message = message.replace(word, redact_uri(word))
                vars(error)["message"] = redact(message)
            raise


app = typer.Typer(
    cls=_Discreet,
    help="Train classifiers whose confidence can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Recipe = Annotated[str, typer.Argument(help=f"A YAML file, or one of: {', '.join(shipped_recipes())}.")]
Run = Annotated[str, typer.Argument(help="A run folder, or its model/ folder.")]
Method = Annotated[str | None, typer.Option(help="Another method of the run than the selected one.")]
MaxError = Annotated[float | None, typer.Option(help="Answer only where errors stay under this rate, such as 0.02.")]
Coverage = Annotated[float | None, typer.Option(help="Add sets that hold the truth this often, such as 0.9.")]
ByClass = Annotated[bool, typer.Option("--by-class", help="Keep that coverage for each class.")]
Sensitivity = Annotated[float | None, typer.Option(help="Flag this share of the positive classes, such as 0.9.")]
Positive = Annotated[list[str] | None, typer.Option(help="Those classes, as a,b. Unless told, the rarer of two.")]
MinConfidence = Annotated[float | None, typer.Option(help="Answer only from this confidence on, with no guarantee.")]
Inputs = Annotated[str, typer.Argument(help="A file, a folder, or a table or .txt that lists files.")]
Labelled = Annotated[str, typer.Argument(help="Class folders, or a table of files and labels.")]
Out = Annotated[str | None, typer.Option(help="A folder for the page and the figures.")]
OnRay = Annotated[bool | None, typer.Option(help="Use Ray Data. Unless told, only for many files.")]
Force = Annotated[bool, typer.Option("--force", help="Replace that file even if swacal did not write it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as data.path=photos.")
]


def ending(*suffixes: str) -> Callable[[str | None], str | None]:
    def check(file: str | None) -> str | None:
        if file and not file.lower().endswith(suffixes):
            raise typer.BadParameter(f"the name must end in {' or '.join(suffixes)}")
        return file

    return check


def show(run: api.Run) -> None:
    from swacal_ray.reporting.terminal import print_report

    print_report(run.report, run.places)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"swacal-ray {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass
