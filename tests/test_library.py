"""`rocpr_cli.evaluate` and its report."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import get_args, get_origin

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import EXAMPLES, LABELS, SCORES

import rocpr_cli
from rocpr_cli import InputError, UsageError, evaluate
from rocpr_cli.api import Options
from rocpr_cli.request.options import OPTIONS, PANELS

FRAME = pd.DataFrame({"label": LABELS, "score": SCORES})


def test_the_public_surface():
    assert rocpr_cli.__all__ == [
        "InputError",
        "Report",
        "Result",
        "RocprError",
        "UsageError",
        "evaluate",
        "scorer",
    ]
    assert all(hasattr(rocpr_cli, name) for name in rocpr_cli.__all__)


def test_the_typed_keywords_are_the_declared_options():
    assert set(Options.__annotations__) == set(OPTIONS) - {
        option.name for option in PANELS["Output"]
    }
    assert get_args(Options.__annotations__["interval"]) == OPTIONS["interval"].choices
    for name, annotation in Options.__annotations__.items():
        takes_a_list = Sequence in map(get_origin, get_args(annotation))
        assert takes_a_list == OPTIONS[name].repeats, name
        assert (annotation is bool) == OPTIONS[name].is_switch, name


@pytest.mark.parametrize(
    "arguments",
    [
        (FRAME,),
        (FRAME.convert_dtypes(),),
        (FRAME.astype(str),),
        (FRAME.astype({"label": "category"}),),
        (pa.table(FRAME),),
        (FRAME.to_dict("list"),),
        (Path("clean.csv"),),
        (["clean.csv"],),
        (LABELS, SCORES),
        (FRAME.label.astype(bool), FRAME.score),
        (np.array(LABELS), np.array(SCORES, np.float32)[:, None]),
        (LABELS, np.column_stack((1 - FRAME.score, SCORES))),
        (LABELS, {"model": SCORES}),
    ],
)
def test_every_kind_of_input(arguments, clean, capsys):
    assert evaluate(*arguments)["auc"] == 0.7
    assert capsys.readouterr() == ("", "")


def test_the_report_has_the_names_and_formats_of_the_command(rocpr):
    path = EXAMPLES / "predictions.csv"
    report, flags = (
        evaluate(path, by="fold", measure="brier", require="auc>0.95"),
        "--by fold -m brier --require auc>0.95",
    )
    for name in ("json", "csv", "markdown", "junit", "html"):
        assert report.render(name) == rocpr(path, flags, "-f", name).out
    written = pd.read_csv(io.StringIO(report.render("csv")), dtype={"class": str})
    pd.testing.assert_frame_equal(report.to_frame(), written, check_dtype=False)
    assert (
        not report.passed
        and len(report.checks) == len(report.results) == 6
        and "Youden" in str(report)
    )
    assert report.results[1]["sensitivity"] == report.results[1]["recall@youden"]


def test_what_was_not_computed_says_how_to_ask():
    with pytest.raises(KeyError, match="measure='brier'"):
        evaluate(FRAME)["brier"]
    with pytest.raises(KeyError, match="3 results"):
        evaluate(demo=True)["auc"]
    with pytest.raises(UsageError, match="curve=True"):
        evaluate(FRAME).curve()


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ((LABELS, SCORES[1:]), {}, InputError, "differ in length"),
        ((LABELS, [None, *SCORES[1:]]), {}, InputError, "row 1"),
        ((LABELS, np.ma.masked_greater(SCORES, 0.9)), {}, InputError, "row 1"),
        ((FRAME.label, FRAME.score[::-1]), {}, InputError, "different indexes"),
        (
            ({"label": FRAME.label, "score": FRAME.score[::-1]},),
            {},
            InputError,
            "different indexes",
        ),
        ((LABELS, {"a": SCORES, "bad": ["x"] * 12}), {}, InputError, "bad"),
        ((np.array(1), np.array(0.5)), {}, InputError, "dimensions"),
        ((FRAME,), {"wieght": "w"}, UsageError, "'weight'"),
        ((FRAME,), {"plot": "out"}, UsageError, "unknown option 'plot'"),
        ((LABELS,), {}, UsageError, "labels and scores"),
        ((), {}, UsageError, "nothing"),
    ],
)
def test_bad_input_raises(arguments, options, error, words):
    with pytest.raises(error, match=words):
        evaluate(*arguments, **options)


def test_a_batch_with_a_bad_file_does_not_pass_for_a_single_result(clean):
    report = evaluate([clean, "gone.csv"])
    assert not report.passed and report.errors[0]["file"] == "gone.csv"
    with pytest.raises(InputError):
        report["auc"]


def test_the_callers_arrays_are_left_alone():
    scores = np.array(SCORES[::-1])
    evaluate(LABELS, scores, lower_is_positive=True)
    assert list(scores) == SCORES[::-1]
