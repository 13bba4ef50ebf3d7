"""Every slice is swept at once, and each must equal the same rows in a file of their own."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.inputs.files import text
from rocpr_cli.stats.core import sorted_blocks

ASKED = {
    "at": ["youden", "max_f1", "max_mcc", "precision=0.6", "recall=0.9", "top=3", 0.5],
    "measure": "auc.se,ap.se,eer,ks,brier,ece,pauc@fpr=0.2",
}


def uneven_slices(levels):
    """From a few rows to a third of all, with scores that tie across slices."""
    generator = np.random.default_rng(2)
    frame = sample(2, 3000, levels)
    return frame.assign(
        user=generator.geometric(0.3, len(frame)),
        w=generator.uniform(0.5, 2, len(frame)).round(2),
        n=generator.integers(1, 4, len(frame)),
        old=(frame.score + generator.normal(0, 0.2, len(frame))).round(2),
        visit=generator.integers(300, size=len(frame)),
    )


@pytest.mark.parametrize("levels", [None, 8])
@pytest.mark.parametrize("block_rows", [1 << 16, 64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "w"},
        {"count": "n"},
        {"cluster": "visit"},
        {"baseline_score": "old", "measure": "auc.se"},
        {"baseline_score": "old", "measure": "auc.se", "weight": "w", "cluster": "visit"},
    ],
    ids=str,
)
def test_each_slice_equals_its_own_file(options, block_rows, levels, monkeypatch):
    frame, options = uneven_slices(levels), ASKED | options
    with monkeypatch.context() as patch:
        patch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
        table = evaluate(frame, by="user", **options).to_frame().set_index("group")
    names = [name for name in table.select_dtypes("number") if "p_holm" not in name]
    mixed = [(user, rows) for user, rows in frame.groupby("user") if rows.label.nunique() == 2]
    assert len(mixed) > 12
    for user, rows in mixed:
        alone = evaluate(rows, label="label", score="score", **options).to_frame().iloc[0]
        got = table.loc[f"user={user}", names]
        pd.testing.assert_series_equal(
            got.astype(float), alone[names].astype(float), rtol=1e-9, atol=1e-12, check_names=False
        )


def test_thousands_of_tiny_slices_match_scikit_learn():
    frame = sample(3, 30_000, 5).assign(user=np.random.default_rng(3).integers(5000, size=30_000))
    table = evaluate(frame, by="user").to_frame().set_index("group")
    assert len(table) == 1 + frame.user.nunique()
    for user, rows in frame[frame.user % 40 == 0].groupby("user"):
        got = table.loc[f"user={user}", ["auc", "ap"]].tolist()
        if rows.label.nunique() == 1:
            assert np.isnan(got).all()
        else:
            want = [f(rows.label, rows.score) for f in (roc_auc_score, average_precision_score)]
            assert got == pytest.approx(want, rel=1e-12)


@pytest.mark.parametrize("late", ["007", "7.0", "-7", "x", "", "12345678"])
def test_a_slice_that_is_no_plain_id_may_come_late(rocpr, monkeypatch, late):
    """Small whole numbers are numbered by a quicker route, which the late value ends."""
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)
    frame = sample(4, 9000).assign(user=(np.arange(9000) % 11).astype(str))
    frame.loc[8000::3, "user"] = late
    rows = rocpr(write(frame), "--by user --print group,rows,auc").rows[1:]
    assert {group: (count, auc) for group, count, auc in rows} == {
        f"user={user}": (len(own), pytest.approx(roc_auc_score(own.label, own.score)))
        for user, own in frame.replace({"user": {"7.0": "7"}}).groupby("user")  # one slice
    }
