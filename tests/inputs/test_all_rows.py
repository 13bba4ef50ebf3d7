"""Every row is read, and no other: or the run says why not."""

import bz2
import gzip
import io
import lzma
import os
import uuid

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import CLEAN, LABELS, SCORES, write
from reference import sample
from test_formats import EXPECTED, FRAME, ORDINARY, PRINT, REFUSED, table, workbook

from rocpr_cli.inputs.files import text

HALVES = CLEAN[:47].encode(), CLEAN[47:].encode()
PACKERS = {
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("flags", ["data.csv", "data.csv --pool", "copy.csv --baseline data.csv"])
@pytest.mark.parametrize("change", ["truncate", "grow", "rewrite"])
def test_a_file_that_changes_during_the_read_is_refused(rocpr, monkeypatch, change, flags):
    content = sample(0, 30_000).to_csv(index=False)
    write(content, "copy.csv")
    os.utime(path := write(content), (0, 0))
    after = {
        "truncate": content[: content.index("\n", 300_000) + 1],
        "grow": content + "1,0.5\n",
        "rewrite": content.replace("\n1,", "\n0,", 99),
    }[change]
    chunks = text.Text.chunks

    def changing(self, *arguments):
        for index, chunk in enumerate(chunks(self, *arguments)):
            if index == 1:
                path.write_text(after)
            yield chunk

    monkeypatch.setattr(text, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr(text.Text, "chunks", changing)
    assert rocpr(flags).refused("data.csv", "changed while it was read")


@pytest.mark.parametrize("codec", PACKERS)
def test_every_compressed_stream_is_read_or_refused(rocpr, codec):
    first, second = map(PACKERS[codec], HALVES)
    assert rocpr(write(first + second), PRINT).rows == EXPECTED
    for damaged in (b"X" + second[1:], second[:-9], second[:3]):
        assert rocpr(write(first + damaged)).refused("cut off or damaged")
    if codec != "zstd":
        assert rocpr(write(first + bytes(70_000) + second + bytes(4)), PRINT).rows == EXPECTED


@pytest.mark.parametrize("junk", ["<Error>AccessDenied</Error>", "error,timeout\n", '{"error": 1}'])
def test_a_junk_shard_is_refused(rocpr, clean, junk):
    assert rocpr(clean, write(junk, "junk.csv"), "--pool").refused("junk.csv")
    assert rocpr(write(table("", "{y},{s}")), "junk.csv --pool").refused("junk.csv")


@pytest.mark.parametrize("empty", ["", "\n", "score,label\n", "# nothing today\n", "[]"])
def test_an_empty_shard_is_not(rocpr, clean, empty):
    assert rocpr(write(empty), clean, "--pool", PRINT).rows == EXPECTED


def test_a_parquet_shard_of_no_bytes_is_a_failed_write(rocpr, clean):
    assert rocpr(write(b"", "part-1.parquet"), clean, "--pool").refused("part-1.parquet", "empty")


def test_linked_folders_are_followed_but_not_in_circles(rocpr):
    write(HALVES[0], "run1/a.csv")
    write(b"label,score\n" + HALVES[1], "run10/_day=1/b.csv")
    os.symlink("../run1", "run10/more")
    os.symlink("../run10", "run1/back")
    os.symlink("..", "run1/up")
    assert rocpr("run10 --pool", PRINT).rows == EXPECTED


def test_a_pattern_that_matches_a_folder_and_its_files_reads_each_once(rocpr):
    write(HALVES[0], "runs/a.csv")
    write(b"label,score\n" + HALVES[1], "runs/late/b.csv")
    assert rocpr("runs/** --pool", PRINT).rows == EXPECTED


def test_one_file_twice(rocpr, clean):
    os.link(clean, "twin.csv")
    assert rocpr(clean, "twin.csv --pool").refused("same file", "leave one out")
    for flags in ("--baseline twin.csv", "--tune-on ./clean.csv"):
        assert rocpr(clean, flags).refused(flags.split()[0], "this very file")
    os.link(write("0.1\n0.2\n", "a.txt"), "b.txt")
    assert rocpr("--positive-scores a.txt --negative-scores b.txt").refused("this very file")
    both = write(FRAME.assign(old=SCORES[::-1]))
    assert "same_file" not in rocpr(both, "--baseline data.csv --baseline-score old -f json").codes


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (table("", "#{i},{y},{s}"), ""),
        (table("", "{i},{y},{s}").replace("0,1,0.92\n1,", "#0,1,0.92\n#1,"), "-l 2 -s 3"),
        (table("id,label,score", "# {i},{y},{s}"), ""),
        (table("#id,label,score", "#{i},{y},{s}"), ""),
        (table("# run 3\n#chrom\tsick\tcadd", "c{i}\t{y}\t{s}"), "-l sick -s cadd"),
        (table("#a,b", "{y},{s}"), "--header"),
        ("#DIV/0!,0.5\n" + table("", "{y},{s}"), "--drop-missing"),
        ("# a, b\n" * 3000 + "\n" * 300 + CLEAN, ""),
        (
            workbook(
                A=[
                    ["id", "label", "score"],
                    *(["# 3", y, s] for y, s in zip(LABELS, SCORES, strict=True)),
                ]
            ),
            "",
        ),
    ],
    ids=range(9),
)
def test_a_hash_is_not_always_a_comment(rocpr, content, flags):
    assert rocpr(write(content), flags, PRINT).rows == EXPECTED


@pytest.mark.parametrize(("header", "key"), [("# key\tverdict", "key"), ("", "1")])
def test_a_truth_file_of_words_keeps_its_first_row(rocpr, header, key):
    write(table(header, "k{i}x\t{w}", w=("Calm", "Storm")), "truth.tsv")
    path = write(table("# key\tscore", "k{i}x\t{s}"))
    assert rocpr(path, "--truth truth.tsv -p Storm --id", key, PRINT).rows == EXPECTED


def test_a_line_that_may_be_a_row_is_never_skipped_in_silence(rocpr):
    assert rocpr(write("# 7,1,0.5\n" + table("", "{i},{y},{s}"))).refused("line 1", "comment")
    assert rocpr(write(table("id,label,score", "#{i},{y},{s}") + "#12,1")).refused("line 14")
    assert rocpr(write(table("id,label,score,note", "{i},{y},{s},a") + "# 9,1,.5,a")).refused(
        "line 14"
    )
    assert rocpr(write("# seed,3\n" + table("", "{w},{s}", w="ny"))).refused("line 1", "remove")


@pytest.mark.parametrize("header", ["truth,b_prob,x", "kind,other_score,x", "b_prob,truth,x"])
@pytest.mark.parametrize("flags", ["-p wet", "-p wet --negative dry", "-p wet --where g=1"])
def test_a_second_table_is_refused(rocpr, header, flags):
    first, second = (
        table(top, "{w},{s},1", w=("dry", "wet")) for top in ("truth,a_prob,g", header)
    )
    assert rocpr(write(first + second), flags).refused("line 14", "second table")


def test_a_title_between_two_tables_stops_the_run(rocpr):
    path, flags = write(f"{CLEAN}Model B,\n{CLEAN}"), "-p 1 --negative 0"
    assert rocpr(path, flags).refused("line 14", "--where 'label!=Model B'")
    assert rocpr(path, flags, ["--where", "label!=Model B"], PRINT).rows == [[0.7, 0.41, 24]]


def test_a_workbook_row_of_errors_is_missing_and_an_empty_one_is_not(rocpr):
    rows = [["label", "score"], *zip(LABELS, SCORES, strict=True)]
    path = write(workbook(A=[*rows[:3], [], *rows[3:6], ["#N/A", "#N/A"], *rows[6:]]))
    assert rocpr(path).refused("row 8", "--drop-missing")
    assert rocpr(path, "--drop-missing --print auc,rows,dropped").rows == [[0.7, 12, 1]]


def test_merged_cells_stand_for_every_row_that_they_span(rocpr):
    frame = FRAME.assign(site=list("aaaaabbbbbbb"), n=range(12))
    frame.set_index(["site", "n"]).to_excel(buffer := io.BytesIO(), startcol=2, startrow=1)
    assert openpyxl.load_workbook(buffer).active.merged_cells.ranges
    flags = "--by site --print group,rows,auc"
    assert rocpr(write(buffer.getvalue(), "b.xlsx"), flags).rows == rocpr(write(frame), flags).rows


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_file_serves_in_every_role(rocpr, clean, kind):
    path, twin = write(ORDINARY[kind], "data"), write(ORDINARY[kind], "twin")
    assert rocpr(path, twin, "--pool", PRINT).rows == [[0.7, 0.41, 24]]
    assert rocpr(path, "--baseline twin --print auc.baseline,auc.delta").rows == [[0.7, 0]]
    assert rocpr(path, "--tune-on twin", PRINT).rows == EXPECTED
    (result,) = rocpr(path, "-f json").json["results"]
    label, score = result["input"]["label"], result["score"]
    column = score.partition("[")[0]
    key = ["--id", label, "--id", column, "-l", label, "-s", score]
    assert rocpr(path, "--truth twin", key, PRINT).rows == EXPECTED
    if column == score:
        lists = ["--positive-scores", "data", "--negative-scores", "twin", "-s", score]
        # A list may hold both classes only under a --where on its own labels.
        own_label = "label (own)" if label == "label" else label
        lists += ["--where", f"{own_label}!=9"]
        assert rocpr(lists, "--print auc,rows").rows == [[0.5, 24]]


# Faults of the file itself, whatever is wanted from it.
BROKEN = [
    "short row",
    "unquoted decimal commas",
    "open quote",
    "binary",
    "a botched row with a hash",
    "a row commented out",
    "totals under the ids",
    "two files in a zip",
    "two sheets",
    "bad json",
    "bad json line",
    "uneven json",
    "deep json",
    "long line",
]
BAD_SCORES = [
    "two marks",
    "comma or grouping",
    "point or grouping",
    "some percents",
    "bad first row",
]


@pytest.mark.parametrize("kind", REFUSED)
def test_a_bad_file_is_refused_in_every_role(rocpr, clean, kind):
    content, words = REFUSED[kind]
    path, twin = write(content, "bad.csv"), write(content, "twin.csv")
    assert rocpr(path, twin, "--pool").refused("bad.csv")
    assert rocpr(clean, "--tune-on", path).refused(*words)
    if kind != "two labels":  # only its scores are needed
        compared = rocpr(clean, "--baseline", path)
        assert compared.status == 2 or "looks like the score of class" in compared.err
    assert rocpr(clean, "--id 1 --truth", path).status == 2
    if kind in BROKEN:
        assert rocpr(clean, "--baseline", path).refused(*words)
        assert rocpr(clean, "--id 1 --truth", path).refused(*words)
    if kind in BROKEN or kind in BAD_SCORES:
        lists = "--positive-scores", path, "--negative-scores", twin
        assert rocpr(*lists, ["--where", "label (own)!=9"]).refused(*words)


@pytest.mark.parametrize("others", ["0;987\n0;12", "0;0,5\n0;0,25"])
def test_other_shards_put_a_point_in_doubt_as_other_rows_would(rocpr, others):
    paths = write("label;score\n1;1.234\n1;2.500\n"), write(f"label;score\n{others}\n", "b.csv")
    assert rocpr(*paths, "--pool").refused("--decimal")
    assert rocpr("--positive-scores", paths[0], "--negative-scores", paths[1]).refused("--decimal")


@pytest.mark.parametrize("first", ["<0.001", "0.9x", "1e-5*"])
def test_a_spoilt_first_score_is_not_a_header(rocpr, first):
    lists = write(f"{first}\n0.8\n0.7\n"), write("0.1\n0.2\n", "b.csv")
    assert rocpr("--positive-scores", lists[0], "--negative-scores", lists[1]).refused("line 1")


def test_a_score_list_with_both_classes_needs_a_where_on_them(rocpr):
    for name in ("a.csv", "b.csv"):
        write(FRAME.assign(split="test"), name)
    lists = "--positive-scores a.csv --negative-scores b.csv --print rows"
    for flags in ("", "--where split=test", "--where label!=0"):
        assert rocpr(lists, flags).refused("a.csv", "several classes", "'label (own)'")
    assert rocpr(lists, ["--where", "label (own)=1"]).rows == [[2 * sum(LABELS)]]


@pytest.mark.parametrize(("gaps", "is_many"), [(1, False), (2, True)])
def test_dropping_more_than_a_tenth_is_warned_of(rocpr, gaps, is_many):
    path = write(CLEAN + "1,\n" * gaps + "2,0.5\n" * 9)
    assert (
        "many_dropped" in rocpr(path, "--drop-missing -p 1 --negative 0 -f json").codes
    ) == is_many


def test_a_cluster_spelt_like_a_missing_value(rocpr):
    path = write(FRAME.assign(user=["NA", "NA", *"abcdefghij"]))
    assert "'NA'" in rocpr(path, "--cluster user").err
    assert "missing_cluster" not in rocpr(path, "--cluster user --where user!=NA -f json").codes


def test_parquet_values_that_python_cannot_hold_or_hash(rocpr):
    ids = pa.array([uuid.UUID(int=i).bytes for i in range(12)], pa.uuid())
    far = pa.array([2**31 - 1] * 6 + [0] * 6, pa.int32()).cast(pa.date32())
    stamps = pa.array([2**62] * 12).cast(pa.timestamp("ms"))
    columns = {"id": ids, "label": LABELS, "score": SCORES, "until": far, "at": stamps}
    pq.write_table(pa.table(columns), "a.parquet")
    write(pd.DataFrame({"id": [uuid.UUID(int=i) for i in range(12)], "label": LABELS})[::-1])
    assert rocpr("a.parquet --truth data.csv --id id --cluster id", PRINT).rows == EXPECTED
    assert rocpr("a.parquet --by until --by at --print rows").rows == [[12], [6], [6]]
