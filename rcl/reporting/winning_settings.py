"""What a search's winner was given: the values for a tuned file, and what must be typed."""

import shlex

from rcl.config.schema import LISTED_GROUPS, OPEN_GROUPS
from rcl.reporting.naming import typed_key
from rcl.reporting.recipes import (
    KEPT_UNHASHED,
    choices_of,
    chosen_keys,
    override,
    own_values,
    recipe_of,
    was_added,
)
from rcl.reporting.runs import RATIO, Run
from rcl.reporting.tuning import Choice

NEVER_TUNED = (
    *("split", RATIO, "buffer.size", "buffer.per_class", "continue_from", "bootstrap", "protocol"),
    *("precision", "deterministic", "metrics", *KEPT_UNHASHED),
)
# In a file, these would turn whichever backbone is typed later into the winner's.
NAMES_PER_BACKBONE = ("backbone.architecture", "backbone.model", "backbone.weights")


def given_keys(choice: Choice) -> list[str]:
    """Those that were searched or typed, and none that merely followed from another."""
    tried = [row.runs[0] for row in choice.tried]
    return [
        key
        for key in dict.fromkeys([*choice.searched, *own_values(choice.run)])
        if is_tunable(key)
        and (
            any(was_given(run, key, searched=True) for run in tried if key in run.recorded)
            if key in choice.searched
            else was_given(choice.run, key, searched=False)
        )
    ]


def is_tunable(key: str) -> bool:
    is_other = key.startswith(("dataset.", "metrics.")) or key.endswith((".name", "._target_"))
    return key not in NEVER_TUNED and not is_other


def was_given(run: Run, key: str, *, searched: bool) -> bool:
    if run.typed and key in run.typed:
        return True
    value, choices = run.recorded[key], choices_of(run)
    if recipe_of(run, *choices):
        others = [override(k, v) for k, v in own_values(run).items() if k != key and is_tunable(k)]
        return (recipe_of(run, *choices, *others) or {}).get(key) != value
    # The defaults of a user's own files are not known here.
    follows = key == "replay_batch_size" and value == run.recorded.get("batch_size")
    return searched and not follows


def option_keys(choice: Choice) -> list[str]:
    """The groups whose options are not the defaults. A tuned file cannot choose one."""
    run, keys = choice.run, [key for key in chosen_keys(choice.run) if key != "metrics"]
    if recipe_of(run) or run.typed is None:
        return keys
    return [key for key in keys if typed_key(key) in run.typed or key in choice.searched]


def must_be_typed(choice: Choice, key: str) -> bool:
    """An option's settings go with it, as the default option may not have them."""
    groups = {option.partition(".")[0] for option in option_keys(choice)}
    group, dot, _ = key.partition(".")
    is_part = group in LISTED_GROUPS or (dot and group in OPEN_GROUPS)
    return key in NAMES_PER_BACKBONE or group in groups or bool(is_part)


def words_to_type(choice: Choice) -> str:
    keys = [
        key
        for key in given_keys(choice)
        if must_be_typed(choice, key) and choice.run.recorded[key] != []
    ]
    words = choices_of(choice.run, option_keys(choice))
    run = choice.run
    words += ["+" * was_added(run, key) + override(key, run.recorded[key]) for key in keys]
    return shlex.join(dict.fromkeys(words))
