"""A file in any supported encoding gives the UTF-8 file's result, or a stop naming --encoding."""

import codecs
from pathlib import Path

import pytest
from conftest import write

from rocpr_cli.inputs.files.encoding import detect, is_contradicted


def table(label, score):
    """The named score has an AUC of 1. `pred`, taken if that name is garbled, has less."""
    rows = (f"{i % 2},{0.1 + i % 2 / 5 + i / 2000:.3f},{i % 7 / 8}\n" for i in range(300))
    return f"{label},{score},pred\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("encoding", "label", "score"),
    [
        ("big5", "實際", "風險"),
        ("big5", "標籤", "分數"),
        ("gbk", "标签", "分数"),
        ("cp932", "label", "スコア"),
        ("cp1252", "label", "puntuación"),
    ],
)
def test_a_wrong_guess_never_scores_another_column(rocpr, encoding, label, score):
    clean = rocpr(write(table(label, score).encode()), "--print auc")
    assert clean.rows[0] == [1]
    path = write(table(label, score).encode(encoding))
    ran = rocpr(path, "--print auc")
    assert ran == clean or ran.refused("--encoding")
    assert rocpr(path, "--print auc --encoding", encoding) == clean


def test_only_a_known_word_in_another_encoding_contradicts_a_guess():
    header = "標籤,分數\n".encode("big5")
    assert is_contradicted("cp932", header) and not is_contradicted("cp950", header)
    assert not is_contradicted("cp950", "Größe,label,score\n".encode("cp1252"))


@pytest.mark.parametrize(
    "text", ["é", "Ã©,§¤¦\n", "男,女\n", "# coding: cp1252\nKöln\n", "1,2\0\n"]
)
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert detect(text.encode()) == "utf-8"


def test_a_utf8_bom_outweighs_a_stray_byte():
    assert detect(codecs.BOM_UTF8 + b"label,score,city\n1,0.9,K\xf6ln\n") == "utf-8"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["label,score\n1,0.9\n", "標籤,分數\n是,0.9\n"])
def test_wide_encodings_are_recognised(encoding, text):
    assert detect(text.encode(encoding)) == encoding


def places(name):
    return "label,score,site\n" + "".join(f"{i % 2},{i % 7 / 8},{name}\n" for i in range(40))


def test_a_typed_encoding_spares_the_utf8_shards_of_a_pool(rocpr):
    write(places("Köln").encode("cp1252"), "old.csv")
    write(places("Köln"), "new.csv")
    ran = rocpr("old.csv new.csv --pool --encoding cp1252 --by site --print group,rows")
    assert ran.rows == [["all", 80], ["site=Köln", 80]]


def test_mistakes_are_not_copied_in_a_guessed_encoding(rocpr):
    path = write(places("台北").encode("big5"))
    assert rocpr(path, "--mistakes m.csv").refused("--encoding")
    assert rocpr(path, "--mistakes m.csv --encoding big5").status == 0
    assert "台北" in Path("m.csv").read_text("utf-8")


def test_shift_jis_has_the_characters_that_windows_adds(rocpr):
    path = write(places("髙橋①").encode("cp932"))
    assert rocpr(path, "--encoding shift_jis --by site --print group").rows[1] == ["site=髙橋①"]


@pytest.mark.parametrize("padding", range(4))
def test_a_typed_encoding_holds_for_a_shard_that_is_ascii_until_its_last_cell(rocpr, padding):
    write((places("Bonn") + f"1,0.5,{'x' * padding}Köln").encode("cp1252"), "old.csv")
    write(places("Bonn"), "new.csv")
    ran = rocpr("old.csv new.csv --pool --encoding cp1252 --by site --print group")
    assert [f"site={'x' * padding}Köln"] in ran.rows
