"""What a column's name says about it, and when two names are the same.

Case, spacing, punctuation and word order are forgiven. Signs, operators, and an order that carries
meaning (`a_vs_b`, `model_1_fold_2`) are not.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from rocpr_cli.support.limits import COLUMNS

Words = tuple[str, ...]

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
_MEANING = {word: plain for plain, words in _SYNONYMS.items() for word in words.split()}
_UNSPACED = re.compile("|".join(word for word in _MEANING if word[0] > "\u3000"))
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")

PROBABILITY = frozenset(("p", "prob", "confidence", "pred"))

_PUNCTUATION = frozenset("_.,:;=#?%()[]{}'\"`’（）：")
_JOINING = re.compile(r"(?<=[^\W_])[-/](?=[^\W_])|(?<=\S) [-–/] (?=\S)")
_ORDERING_WORDS = frozenset(("vs", "versus", "minus", "over", "per", "to", "given", "not", "by"))


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SCORE = _set("score prob confidence risk logit likelihood margin decision similarity propensity")
_OUTPUTS = ("prob", "pred", "logit", "機率", "概率", "確率", "預測", "预测", "予測")
_FILLER = _set("y class label value of is has ground test val")
_LABEL = _set("label target class outcome y")
_PLAINLY_TRUE = _set("truth actual actuals gold gt groundtruth ytrue 真實 真实 實際 实际 真值")
_BOOKKEEPING = _set(
    "id fold split repeat seed epoch cycle weight count freq frequency threshold cutoff"
    " std sd se var timestamp date ms rank version name"
)
_BOOKKEEPING_ALONE = _set("w n loss error time")  # but `p_loss` and `prob_W` are scores


_RUN = _set(
    "model method system variant algorithm algo classifier clf estimator learner checkpoint ckpt"
    " experiment run seed repeat repetition rep replicate trial epoch iteration"
)


@lru_cache(maxsize=COLUMNS)
def words(name: str) -> Words:
    """Lower-case words, split at punctuation, capitals and digits."""
    spaced = name if name.isascii() else _UNSPACED.sub(r" \g<0> ", name)
    return tuple(word.casefold() for word in _WORD.findall(spaced))


def meanings(parts: Words) -> Words:
    return tuple(_MEANING.get(word, word) for word in parts)


@lru_cache(maxsize=COLUMNS)
def _sense(name: str) -> Words:
    return tuple(word for word in meanings(words(name)) if not word.isdigit())


def is_id(name: str) -> bool:
    sense = _sense(name)
    return "id" in sense[-1:] or (sense[:1] == ("id",) and not _SCORE.intersection(sense))


def is_bookkeeping(name: str) -> bool:
    """An id, fold, weight or the like. The last word decides: `fold_score` is a score."""
    last = _sense(name)[-1:]
    if not _BOOKKEEPING_ALONE.isdisjoint(last):
        return not _says_score(name)
    return is_id(name) or not _BOOKKEEPING.isdisjoint(last)


def names_a_run(name: str) -> bool:
    """Or a model: what tells apart several sets of scores for the same rows."""
    return not _RUN.isdisjoint(_sense(name)) and not is_known(name)


def is_index(name: str) -> bool:
    """Numbers that a tool gave to a file's lines, and not to its examples."""
    return words(name)[:1] in (("index",), ("unnamed",)) or name == "row name"


def is_just_score(name: str) -> bool:
    return meanings(words(name)) == ("score",)


def _says_score(name: str) -> bool:
    sense = _sense(name)
    is_p = "p" in sense[:1] and "value" not in sense and "val" not in sense
    return is_p or not _SCORE.isdisjoint(sense)


def names_a_score(name: str) -> bool:
    return _says_score(name) and not is_bookkeeping(name)


def names_a_prediction(name: str) -> bool:
    """Such a column may hold scores or predicted classes; only its content tells."""
    sense = _sense(name)
    is_models = "model" in sense and not _LABEL.isdisjoint(sense)
    return ("pred" in sense or is_models) and not is_bookkeeping(name)


def plainly_names_a_score(name: str, label: str, classes: Collection[str]) -> bool:
    """`xgb_prob` and `y_score` are a model's output, where `credit_score` may be a feature."""
    parts = words(name)
    if only_says(_sense(name), PROBABILITY | {"score", "logit"}) or "model" in _sense(name):
        return True
    is_about_label = bool(subject := subject_of(label)) and set(subject) <= set(parts)
    names_a_class = name.casefold() in classes or any(
        word in classes and not word.isdigit() for word in parts
    )
    return is_about_label or names_a_class or any(word.startswith(_OUTPUTS) for word in parts)


def may_name_a_probability(name: str) -> bool:
    """`p_loss` does, if its values allow. `pH` and the adjusted p-value `p_adj` do not."""
    return bool(re.match(r"p[\W_](?!adj)", name, re.IGNORECASE))


def subject_of(label: str) -> Words:
    """What a label column is about: `fraud` for `is_fraud`, and nothing for `y_true`."""
    common = _LABEL | _FILLER | {"true"}
    return tuple(word for word in words(label) if _MEANING.get(word, word) not in common)


def only_says(parts: Words, wanted: frozenset[str] = PROBABILITY | _SCORE) -> bool:
    """Whether the words say "probability", say, and nothing else."""
    sense = set(meanings(parts))
    return bool(sense & wanted) and sense <= wanted | _FILLER


def is_about_classes(parts: Words) -> bool:
    """Whether `WORDS=1` is the score of class 1, as in `P(sick=1)`, rather than a setting."""
    sense = set(meanings(parts))
    is_output = bool(sense & (PROBABILITY | _SCORE)) and sense.isdisjoint(_BOOKKEEPING)
    return is_output or sense <= _LABEL | _FILLER


@lru_cache(maxsize=COLUMNS)
def label_rank(name: str) -> int:
    """How plainly a name says "true class": `y_true` 3, `label` 2, `churn_label` 1."""
    sense = set(_sense(name))
    if not sense or names_a_score(name) or names_a_prediction(name) or is_bookkeeping(name):
        return 0
    if sense <= _LABEL | _FILLER | {"true"}:
        if "true" in sense and (sense & _LABEL or not _PLAINLY_TRUE.isdisjoint(words(name))):
            return 3
        return 2 if sense & (_LABEL | {"true"}) else 0
    return int(not sense.isdisjoint(("label", "target", "outcome", "true")))


def is_known(name: str) -> bool:
    """Whether a cell reads like the name of a column that matters."""
    return bool(label_rank(name) or names_a_score(name) or names_a_prediction(name))


def _tokens(name: str) -> list[str]:
    """Words and meaningful symbols, in order. A hyphen between words is no sign."""
    return [
        token
        for piece in re.findall(r"[^\W_]+|\S", _JOINING.sub(" ", name))
        if piece not in _PUNCTUATION
        for token in words(piece) or (piece.casefold(),)
    ]


def _unordered(name: str) -> list[str] | None:
    """The sorted words, each with the number that follows it; None if their order matters."""
    tokens = _tokens(name)
    if "/" in name or any(not token.isalnum() or token in _ORDERING_WORDS for token in tokens):
        return None
    return sorted(re.findall(r"\S+(?: \d+\b)*", " ".join(tokens)))


def is_same_name(typed: str, name: str) -> bool:
    if (tokens := _tokens(typed)) == _tokens(name):
        return bool(tokens)
    is_difference = "-" in typed and "-" in name  # new-old is not old-new
    return (
        not is_difference and (found := _unordered(typed)) is not None and found == _unordered(name)
    )
