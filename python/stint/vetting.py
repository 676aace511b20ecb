"""The checks that a launch makes before its first step, and what a checkpoint keeps for them."""

from collections.abc import Mapping
from typing import Any

from .errors import InputError
from .failures import together
from .language import NO_LANGUAGE
from .loading import saved_name
from .recipe import Recipe
from .runner import Runner
from .trial import check_constants, constants_of


def check_best(wanted: str, metrics: list[str], language: Mapping[str, bool]) -> None:
    own = ["loss", "perplexity"] if language["validation"] else ["loss"]
    known = list(dict.fromkeys(f"val_{name}" for name in [*own, *metrics]))
    if wanted not in known:
        raise InputError(f"best_metric is {wanted}, and validation gives {', '.join(known)}")


def check_same_data(identities: list[object]) -> None:
    if any(other != identities[0] for other in identities):
        raise InputError(
            "the ranks have different data. Give each all of it, since Stint deals the batches, "
            "and if it is made or split at random, call stint.init() first"
        )


def _try_out(recipe: Recipe, runner: Runner) -> tuple[float | None, set[str], dict[str, bool]]:
    """Returns the loss's count for each sample, what lanes change harmlessly, and its language."""
    data, settings = recipe.data, recipe.settings
    if data.streams:
        data.streams.check()
    found = runner.try_out(data, compares=not settings["allow-nondeterministic"])
    language = runner.judge_language(data)
    if found["metrics"] is not None and not recipe.summarize:
        sets = [f"{name}/" if name else "" for name in data.validation.sets]
        names = [own + key for own in sets for key in ["loss", *found["metrics"]]]
        check_best(settings["best-metric"], names, language)
    return found["count"], set(map(saved_name, found["changing"])), language


def vet(
    recipe: Recipe, runner: Runner, saved: Mapping[str, Any], is_finished: bool
) -> tuple[float | None, dict[str, Any]]:
    """Collective. Returns the loss's count for each sample, if it was tried, and what to save."""
    earlier = saved.get("constants", {})

    def look() -> object:
        constants = constants_of(recipe.model)
        if not is_finished:
            runner.limit_tokens(recipe.data)
        # A resumed run has been tried already, unless its code has changed.
        if is_finished or saved.get("code") == recipe.code:
            count, changing = None, constants.keys() - earlier.keys()
            language = saved.get("language", NO_LANGUAGE)
        else:
            count, changing, language = _try_out(recipe, runner)
        kept = {name: value for name, value in constants.items() if name not in changing}
        return count, kept, language

    (count, constants, language), *others = together(look)

    def compare() -> None:
        for _, other, _ in others:
            check_constants(constants, other, "on all ranks")
        if "model" not in recipe.settings.names("allow-change"):
            check_constants(constants, earlier, "as in the last launch")

    together(compare)
    return count, {"code": recipe.code, "constants": constants, "language": language}
