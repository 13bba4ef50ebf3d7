"""A report's numbers as one flat dict, with keys that MLflow accepts."""

import re
from collections import Counter
from math import isnan

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import shows_cost
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.names import Name

_MAX_PART = 45  # characters; MLflow allows 250 in a key, which has up to five parts


def flat_metrics(evaluation: Evaluation) -> dict[str, float]:
    """Return every defined number, keyed as in `auc` or `forest/site_eu/recall_at_0.5`."""
    titles = Titles(evaluation.results.tables)
    names = [name for name in evaluation.names if name.definition.kind != "identity"]
    if shows_cost(evaluation.settings):
        names = list(dict.fromkeys(names + [Name("cost", "", at) for at in evaluation.settings.at]))
    keys = _distinct([_part(str(name).replace("@", "_at_")) for name in names])
    paths = []
    for result in evaluation.results:
        model = [] if titles.is_only_model else titles.model(result.identity).split(": ", 2)
        paths.append("/".join(map(_part, [*model, *[result.identity.group] * result.is_slice])))
    return {
        f"{path}/{key}" if path else key: value
        for path, values in zip(_distinct(paths), evaluation.results.rows(names), strict=True)
        for key, value in zip(keys, values, strict=True)
        if not isnan(value)
    }


def _part(text: str) -> str:
    """Return a text as one part of a key. MLflow takes a key for a path, so no dot may lead."""
    return re.sub(r"^\.|[^\w.-]", "_", text)[:_MAX_PART] or "_"


def _distinct(texts: list[str]) -> list[str]:
    """Number the texts that repeat an earlier one, as `a b` and `a_b` would."""
    taken, uses, distinct = set(texts), Counter[str](), []
    for text in texts:
        uses[text] += 1
        if uses[text] > 1:
            while f"{text}_{uses[text]}" in taken:
                uses[text] += 1
        distinct.append(text if uses[text] == 1 else f"{text}_{uses[text]}")
    return distinct
