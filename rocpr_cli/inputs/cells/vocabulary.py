"""What a column's name says about it, and when two names are the same.

A name is split into words, and each word is mapped to the standard term for its meaning:
`y_proba` becomes `y prob`. Detection uses these tests to guess the label, score and id columns.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from rocpr_cli.support.limits import COLUMNS

Words = tuple[str, ...]

# Each meaning, and the other words for it.
# fmt: off
_SYNONYMS = {
    "label": "labels lbl etiqueta etikett étiquette 標籤 标签 標簽 標記 标记 標註 标注 ラベル",
    "class": "classes klasse clase classe 類別 类别 分類 分类 クラス",
    "target": "targets ziel 目標 目标",
    "outcome": "response diagnosis 結果 结果 診斷 诊断",
    "true": "truth actual actuals gold gt observed obs real reference expected groundtruth ytrue"
            " 真實 真实 實際 实际 真值 正解 答案",
    "score": "scores yscore punktzahl puntuación 分數 分数 得分 評分 评分 分值 スコア",
    "prob": "probs proba probas probability probabilities pr yprob yproba phat posterior"
            " wahrscheinlichkeit probabilité probabilidad probabilidade"
            " 機率 概率 几率 机率 確率",
    "confidence": "conf 置信度 信心 信賴度",
    "risk": "風險 风险",
    "logit": "logits logodds",
    "pred": "preds predict predicted prediction predictions ypred yhat hat assigned estimate"
            " scored"
            " output outputs oof vorhersage predicción prédiction 預測 预测 予測",
    "id": "ids idx index uid uuid guid key rowid userid instance row rowname rownames unnamed"
          " 編號 编号 序號 序号 索引 番号",
    "weight": "weights wt 權重 权重",
    "rank": "ranks rnk 排名",
    "value": "值",
    "model": "模型",
}
# fmt: on
_MEANING = {word: meaning for meaning, words in _SYNONYMS.items() for word in words.split()}
# Chinese and Japanese put no spaces between words, so the known ones are searched for.
_CJK_WORD = re.compile("|".join(word for word in _MEANING if word[0] > "\u3000"))
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")

PROBABILITY = frozenset(("p", "prob", "confidence", "pred"))

_PUNCTUATION = frozenset("_.,:;=#?%()[]{}'\"`’（）：")
_WORD_SEPARATOR = re.compile(r"(?<=[^\W_])[-/](?=[^\W_])|(?<=\S) [-–/] (?=\S)")
_ORDERING_WORDS = frozenset(("vs", "versus", "minus", "over", "per", "to", "given", "not", "by"))


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SCORE = _word_set(
    "score prob confidence risk logit likelihood margin decision similarity propensity"
)
_OUTPUT_PREFIXES = ("prob", "pred", "logit", "機率", "概率", "確率", "預測", "预测", "予測")
_FILLER = _word_set("y class label value of is has ground test val")
_LABEL = _word_set("label target class outcome y")
_CLEARLY_TRUE = _word_set("truth actual actuals gold gt groundtruth ytrue 真實 真实 實際 实际 真值")
_BOOKKEEPING = _word_set(
    "id fold split repeat seed epoch cycle weight count freq frequency threshold cutoff"
    " std sd se var timestamp date ms rank version name"
)
_BOOKKEEPING_UNLESS_SCORE = _word_set("w n loss error time")  # `p_loss` and `prob_W` are scores
_RUN = _word_set(
    "model method system variant algorithm algo classifier clf estimator learner checkpoint ckpt"
    " experiment run seed repeat repetition rep replicate trial epoch iteration"
)


@lru_cache(maxsize=COLUMNS)
def words(name: str) -> Words:
    """Split a name into lower-case words, at punctuation, capitals and digits."""
    spaced = name if name.isascii() else _CJK_WORD.sub(r" \g<0> ", name)
    return tuple(word.casefold() for word in _WORD.findall(spaced))


def meanings(name_words: Words) -> Words:
    """Replace each word that has a synonym with the standard one, such as `proba` with `prob`."""
    return tuple(_MEANING.get(word, word) for word in name_words)


@lru_cache(maxsize=COLUMNS)
def _terms_of(name: str) -> Words:
    """Return the standard term for each of a name's words, leaving out numbers."""
    return tuple(word for word in meanings(words(name)) if not word.isdigit())


def is_id(name: str) -> bool:
    """Return whether a name is an id's, such as `user_id`, `uuid` or `id_patient`."""
    terms = _terms_of(name)
    return "id" in terms[-1:] or (terms[:1] == ("id",) and not _SCORE.intersection(terms))


def is_bookkeeping(name: str) -> bool:
    """Return whether a name is an id, fold, weight or the like, and so no label or score.

    The last word decides: `fold_score` is a score.
    """
    last = _terms_of(name)[-1:]
    if not _BOOKKEEPING_UNLESS_SCORE.isdisjoint(last):
        return not _has_score_word(name)
    return is_id(name) or not _BOOKKEEPING.isdisjoint(last)


def names_a_run(name: str) -> bool:
    """Return whether a name is like `model` or `seed`, which tell apart runs on the same rows."""
    return not _RUN.isdisjoint(_terms_of(name)) and not is_known_name(name)


def is_line_index_name(name: str) -> bool:
    """Return whether a name is one that tools give to line numbers, such as `Unnamed: 0`."""
    return words(name)[:1] in (("index",), ("unnamed",)) or name == "row name"


def is_just_score(name: str) -> bool:
    """Return whether a name is the single word "score", in any known language."""
    return meanings(words(name)) == ("score",)


def _has_score_word(name: str) -> bool:
    terms = _terms_of(name)
    is_p = "p" in terms[:1] and "value" not in terms and "val" not in terms
    return is_p or not _SCORE.isdisjoint(terms)


def names_a_score(name: str) -> bool:
    """Return whether a name says score, probability, logit or the like."""
    return _has_score_word(name) and not is_bookkeeping(name)


def names_a_prediction(name: str) -> bool:
    """Return whether a name is like `y_pred`. Only its cells tell if it holds scores or classes."""
    terms = _terms_of(name)
    is_model_output = "model" in terms and not _LABEL.isdisjoint(terms)
    return ("pred" in terms or is_model_output) and not is_bookkeeping(name)


def plainly_names_a_score(name: str, label: str, classes: Collection[str]) -> bool:
    """Return whether a name is clearly a model's output for this `label` column and `classes`.

    `xgb_prob` and `y_score` are, whereas `credit_score` may be a feature.
    """
    name_words = words(name)
    terms = _terms_of(name)
    if only_says(terms, PROBABILITY | {"score", "logit"}) or "model" in terms:
        return True
    is_about_label = bool(subject := subject_of(label)) and set(subject) <= set(name_words)
    names_a_class = name.casefold() in classes or any(
        word in classes and not word.isdigit() for word in name_words
    )
    names_an_output = any(word.startswith(_OUTPUT_PREFIXES) for word in name_words)
    return is_about_label or names_a_class or names_an_output


def may_name_a_probability(name: str) -> bool:
    """Return whether a name is like `p_loss`. `pH` and the adjusted p-value `p_adj` are not."""
    return bool(re.match(r"p[\W_](?!adj)", name, re.IGNORECASE))


def subject_of(label: str) -> Words:
    """Return what a label column is about: `fraud` for `is_fraud`, and nothing for `y_true`."""
    common = _LABEL | _FILLER | {"true"}
    return tuple(word for word in words(label) if _MEANING.get(word, word) not in common)


def only_says(name_words: Words, wanted: frozenset[str] = PROBABILITY | _SCORE) -> bool:
    """Return whether the words have one of the `wanted` meanings, and only filler besides."""
    terms = set(meanings(name_words))
    return bool(terms & wanted) and terms <= wanted | _FILLER


def is_about_classes(name_words: Words) -> bool:
    """Return whether the `1` in a column `WORDS=1` is a class, as in `P(sick=1)`.

    Otherwise it is a setting, as in `depth=1`.
    """
    terms = set(meanings(name_words))
    is_output = bool(terms & (PROBABILITY | _SCORE)) and terms.isdisjoint(_BOOKKEEPING)
    return is_output or terms <= _LABEL | _FILLER


@lru_cache(maxsize=COLUMNS)
def label_rank(name: str) -> int:
    """Rate how clearly a name says "true class", from 0 (not at all) to 3.

    `y_true` is 3, `label` is 2 and `churn_label` is 1.
    """
    terms = set(_terms_of(name))
    if not terms or names_a_score(name) or names_a_prediction(name) or is_bookkeeping(name):
        return 0
    if terms <= _LABEL | _FILLER | {"true"}:
        if "true" in terms and (terms & _LABEL or not _CLEARLY_TRUE.isdisjoint(words(name))):
            return 3
        return 2 if terms & (_LABEL | {"true"}) else 0
    return int(not terms.isdisjoint(("label", "target", "outcome", "true")))


def is_known_name(name: str) -> bool:
    """Return whether a text reads like the name of a label, score or prediction column."""
    return bool(label_rank(name) or names_a_score(name) or names_a_prediction(name))


def _tokens(name: str) -> list[str]:
    """Return a name's words and meaningful symbols, in order. A hyphen between words is dropped."""
    return [
        token
        for piece in re.findall(r"[^\W_]+|\S", _WORD_SEPARATOR.sub(" ", name))
        if piece not in _PUNCTUATION
        for token in words(piece) or (piece.casefold(),)
    ]


def _sorted_tokens(name: str) -> list[str] | None:
    """Return the sorted words, each with the number after it, or None if their order matters."""
    tokens = _tokens(name)
    if "/" in name or any(not token.isalnum() or token in _ORDERING_WORDS for token in tokens):
        return None
    return sorted(re.findall(r"\S+(?: \d+\b)*", " ".join(tokens)))


def is_same_name(typed: str, name: str) -> bool:
    """Return whether a name that the user typed means this column name.

    Case, spacing, punctuation and word order may differ. Signs, operators, and an order that
    carries meaning (`a_vs_b`, `model_1_fold_2`) may not.
    """
    if (tokens := _tokens(typed)) == _tokens(name):
        return bool(tokens)
    if "-" in typed and "-" in name:  # new-old is not old-new
        return False
    sorted_tokens = _sorted_tokens(typed)
    return sorted_tokens is not None and sorted_tokens == _sorted_tokens(name)
