"""rcl compare: two models on the same images."""

from collections.abc import Sequence

from rcl.base.errors import RclError
from rcl.base.wording import some
from rcl.commands.editing import tell
from rcl.prediction.options import ModelParser, open_predictor, require_paths, table_format


def command(argv: Sequence[str] | None) -> None:
    parser = ModelParser(
        "rcl compare",
        description="Say for each class whether B is better than A, worse or undecided, on the "
        "same images. The exit status is 1 if it is worse in a class or overall.",
    )
    add = parser.add_argument
    add("first", metavar="A", help="a kept model, MODEL@3, a finished run, or a model file")
    add("second", metavar="B", help="the one that would replace it")
    add("--labels", metavar="PATH", help="the images; by default, those that the models have")
    parser.add_label_options("only this split of the labels")
    parser.add_hardware_options()
    parser.add_config_dir()
    options = parser.parse_args(argv)
    if (options.split or options.table) and not options.labels:
        parser.error("--split and --table have no effect without --labels")
    require_paths(options.first, options.second, options.labels)
    from rcl.prediction.comparing import compare

    first, second = (open_predictor(options, run) for run in (options.first, options.second))
    with table_format(options) as form:
        comparison = compare(first, second, options.labels, form=form, split=options.split)
    tell(f"A: {options.first}", f"B: {options.second}", *comparison.lines())
    if worse := comparison.worse():
        raise RclError(f"B is worse than A: {some(worse)}.")
