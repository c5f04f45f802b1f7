"""The commands and their flags. Each imports what it needs when it runs, so that --help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cobnut import __version__
from cobnut.cli.failures import reporting_mistakes
from cobnut.inference.methods import MethodName

if TYPE_CHECKING:
    from cobnut.cli.data_source import DataSource

app = typer.Typer(
    help="Fit Bayesian models to data files. Try `cobnut demo` first.",
    epilog="Exit status: 0 success, 2 bad input, 3 a fit that failed its checks, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Criterion(StrEnum):
    waic = "waic"
    psis = "psis"
    evidence = "evidence"


def _flags(panel: str | None) -> Any:
    def flag(help: str, *names: str, **options: Any) -> Any:
        return typer.Option(*names, help=help, rich_help_panel=panel, **options)

    return flag


flag, output_flag, sampler_flag, formula_flag, function_flag, data_flag = map(
    _flags,
    [None, "Output", "Samplers", "When MODEL is a formula", "When MODEL is a function", "Reading DATA"],
)

Json = Annotated[bool, output_flag("Print JSON instead of a table.", "--json")]
Prob = Annotated[float, output_flag("The probability inside each interval.")]
Depth = Annotated[int | None, output_flag("1 shows scalars, 2 also vectors, 3 also matrices.", min=1)]
Report = Annotated[Path | None, output_flag("Write an HTML report here.")]
Seed = Annotated[int | None, flag("Makes the run repeatable.", min=0)]
Functions = Annotated[Path | None, flag("A Python file of helpers that the model's lines call.")]
Separator = Annotated[str | None, data_flag("The character between cells, or 'tab'.", "--sep")]
Decimal = Annotated[str | None, data_flag("The decimal mark, '.' or ','.")]
Sheet = Annotated[str | None, data_flag("The sheet of a spreadsheet.")]
Missing = Annotated[
    list[str] | None, data_flag("Text that means missing, in place of NA, NaN and so on.", "--na")
]
Settings = Annotated[
    list[str] | None,
    data_flag(
        "Add a value to the data, or replace a column: `N=20`. May be repeated.",
        "--set",
        metavar="NAME=VALUE",
    ),
]
DropMissing = Annotated[
    bool, data_flag("Leave out the rows with a missing value in a column that is used.", "--drop-missing")
]
SavedFit = Annotated[Path, typer.Argument(metavar="FIT", help="A file written by `cobnut fit --out`.")]


def _data_source(given: dict[str, Any]) -> "DataSource | None":
    from cobnut.cli.data_source import DataSource
    from cobnut.data.files.reading import ReadOptions

    options = ReadOptions(*(given[name] for name in ReadOptions._fields))
    source = DataSource(given["data"], options, given["settings"], given["drop_missing"])
    return source if source.path or source.settings else None


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cobnut {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, flag("Show the version.", "--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    model: Annotated[
        str,
        typer.Argument(help="A formula in quotes, a file of `~` lines, or `file.py:function` with --start."),
    ],
    data: Annotated[Path | None, typer.Argument(help="CSV, TSV, Excel, Parquet or Stan-style JSON.")] = None,
    method: Annotated[
        MethodName,
        flag("nuts, quap, mle, map, metropolis or tempering.", case_sensitive=False, metavar="NAME"),
    ] = MethodName.nuts,
    seed: Seed = None,
    start: Annotated[str | None, flag("Starting values: `0,0,1` or `mu=0,sigma=1`, or JSON.")] = None,
    functions: Functions = None,
    levels: Annotated[
        list[str] | None,
        flag("The order of a column's values: `rating=poor,fair,good`. May be repeated.", metavar="NAME=A,B"),
    ] = None,
    constraint: Annotated[
        list[str] | None,
        flag("A parameter's range: `sigma=lower=0`, `cuts=ordered`. May be repeated.", metavar="NAME=RULE"),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        flag("Hold a parameter or an element: `sigma=1`. May be repeated.", metavar="NAME=VALUE"),
    ] = None,
    out: Annotated[Path | None, output_flag("Save the fit here, as netCDF.")] = None,
    report: Report = None,
    as_json: Json = False,
    prob: Prob = 0.89,
    depth: Depth = None,
    n_warmup: Annotated[int | None, sampler_flag("Warm-up iterations.")] = None,
    n_samples: Annotated[int | None, sampler_flag("Draws per chain.")] = None,
    n_chains: Annotated[int | None, sampler_flag("Chains; 4 by default.")] = None,
    n_threads: Annotated[int | None, sampler_flag("All cores by default.")] = None,
    thin: Annotated[int | None, sampler_flag("Keep one draw in this many.")] = None,
    keep: Annotated[list[str] | None, sampler_flag("Store only this parameter. May be repeated.")] = None,
    min_ess: Annotated[float | None, sampler_flag("Sample until every ESS reaches this.")] = None,
    max_samples: Annotated[int | None, sampler_flag("The cap on draws per chain for --min-ess.")] = None,
    checkpoint: Annotated[
        Path | None, sampler_flag("A folder to save the run in as it goes. The same command resumes it.")
    ] = None,
    save_warmup: Annotated[bool | None, sampler_flag("Keep the warm-up draws too.", "--save-warmup")] = None,
    target_accept: Annotated[float | None, sampler_flag("NUTS: raise from 0.8 against divergences.")] = None,
    max_treedepth: Annotated[int | None, sampler_flag("NUTS: 10 by default.")] = None,
    step_size: Annotated[float | None, sampler_flag("NUTS: the first step size.")] = None,
    adaptation: Annotated[str | None, sampler_flag("NUTS: the warm-up, 'auto' or 'stan'.")] = None,
    reparametrise: Annotated[bool | None, sampler_flag("NUTS: whether to map a hierarchy.")] = None,
    find_modes: Annotated[bool | None, sampler_flag("NUTS: whether to search for other modes.")] = None,
    n_temperatures: Annotated[int | None, sampler_flag("Tempering: the rungs of a ladder.")] = None,
    within: Annotated[str | None, sampler_flag("Tempering: 'nuts' or 'metropolis'.")] = None,
    adapt_mass: Annotated[bool | None, sampler_flag("NUTS: whether to tune the metric.")] = None,
    reml: Annotated[bool | None, flag("With --method mle: the restricted likelihood.", "--reml")] = None,
    family: Annotated[str | None, formula_flag("Such as binomial or poisson; gaussian by default.")] = None,
    link: Annotated[str | None, formula_flag("Such as log or probit.")] = None,
    prior: Annotated[
        list[str] | None, formula_flag("`b=normal(0, 1)`. May be repeated.", metavar="NAME=PRIOR")
    ] = None,
    names: Annotated[str | None, function_flag("Names for a vector --start: `a,b,sigma`.")] = None,
    lower: Annotated[str | None, function_flag("Lower bounds, spelt like --start: `-inf,-inf,0`.")] = None,
    upper: Annotated[str | None, function_flag("Upper bounds.")] = None,
    negative: Annotated[bool, function_flag("The function is one to minimise.", "--negative")] = False,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    missing: Missing = None,
    settings: Settings = None,
    drop_missing: DropMissing = False,
) -> None:
    """Fit a model to data, and print its table and verdict.

    Example: `cobnut fit model.txt data.csv --seed 1 --out fit.nc --report report.html`
    """
    given = locals()
    with reporting_mistakes(as_json):
        from cobnut.cli import commands, inputs

        options = {name: given[name] for name in commands.METHOD_FLAGS if given.get(name) is not None}
        if fixed:
            options["fixed"] = inputs.parse_fixed(fixed)
        commands.fit(
            inputs.ModelSource(
                model,
                functions,
                start,
                names,
                lower,
                upper,
                negative,
                levels,
                constraint,
                family,
                link,
                prior,
            ),
            _data_source(given),
            method,
            options,
            commands.Output(as_json, prob, depth, out, report),
        )


@app.command()
def check(
    function: Annotated[str, typer.Argument(help="A log density, as `file.py:function`.")],
    data: Annotated[Path | None, typer.Argument(help="A table to pass as its second argument.")] = None,
    start: Annotated[str | None, flag("The point to check at: `0,0,1`, or a variable of the file.")] = None,
    args: Annotated[str | None, flag("The file's variables to pass as further arguments: `x,y`.")] = None,
    as_json: Json = False,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    missing: Missing = None,
    settings: Settings = None,
    drop_missing: DropMissing = False,
) -> None:
    """List all that keeps a function from compiling; or else check its gradient."""
    given = locals()
    with reporting_mistakes(as_json):
        from cobnut.cli.check import check

        check(function, _data_source(given), start, args, as_json)


@app.command()
def summary(
    path: SavedFit,
    functions: Functions = None,
    report: Report = None,
    as_json: Json = False,
    prob: Prob = 0.89,
    depth: Depth = None,
) -> None:
    """Print the table and verdict of a saved fit."""
    with reporting_mistakes(as_json):
        from cobnut.cli import commands

        commands.summary(path, functions, commands.Output(as_json, prob, depth, None, report))


@app.command()
def compare(
    paths: Annotated[list[Path], typer.Argument(metavar="FIT...", help="Two or more fits to the same data.")],
    method: Annotated[Criterion, flag("The score.", case_sensitive=False)] = Criterion.waic,
    functions: Functions = None,
    as_json: Json = False,
) -> None:
    """Rank saved fits by how well they should predict new data."""
    with reporting_mistakes(as_json):
        from cobnut.cli import commands

        commands.compare(paths, method.value, functions, as_json)


@app.command()
def predict(
    path: SavedFit,
    data: Annotated[Path, typer.Argument(help="New rows, with the model's predictors as columns.")],
    seed: Seed = 0,
    groups: Annotated[str, flag("The effects of groups: own, none, new or average.")] = "own",
    functions: Functions = None,
    out: Annotated[Path | None, output_flag("Write the table here, as CSV.")] = None,
    as_json: Json = False,
    prob: Prob = 0.89,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    missing: Missing = None,
    settings: Settings = None,
    drop_missing: DropMissing = False,
) -> None:
    """Give each new row an interval for its linear model, and one for a new outcome."""
    given = locals()
    with reporting_mistakes(as_json):
        from cobnut.cli import commands

        source = _data_source(given)
        assert source is not None
        commands.predict(
            path, source, seed, groups, functions, commands.Output(as_json, prob, None, out, None)
        )


@app.command()
def demo(
    seed: Seed = 1,
    out: Annotated[Path | None, output_flag("Save the fit here, as netCDF.")] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a small regression to simulated data. It needs no files."""
    with reporting_mistakes(as_json):
        from cobnut.cli import commands

        commands.demo(seed, commands.Output(as_json, 0.89, None, out, report))
