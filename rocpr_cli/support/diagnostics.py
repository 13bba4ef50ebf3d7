"""Every diagnostic that rocpr can give about the data or the options, and its consequence.

A diagnostic *stops* the evaluation (`raise_stops`), *blocks* a gate, which then fails
(`analysis/gates.py`), or is *advice*: a plain warning. Someone who never reads stderr must not be
misled, so it is advice only if the numbers and the gates are sound either way.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from rocpr_cli.support.errors import InputError


class Consequence(Enum):
    """What a diagnostic does to the evaluation."""

    STOP = "the numbers may not be of what the user meant, so none are given"
    BLOCK = "the numbers are right, but cannot show what a gate claims, so that gate fails"
    ADVISE = "the numbers and the gates are sound either way"


# A key is a code, or `code.variant` where one code has several messages. Users rely on the
# codes, which never change. The messages may.
_STOPS = {
    # What was typed
    "same_file": "{flag} names this very file, so {effect}; give it another, or a copy",
    "same_file.score": "{score} is compared with itself, so nothing can differ; name the other"
    " model's column with --score or --baseline-score",
    "same_file.pool": "this is the same file as {other}, so its rows would count twice; leave one"
    " out",
    "unmatched_where.near": "no row has {column}={value}, but some have {near}; {remedy}",
    "threshold_scale": "{typed} is above every score in {score}, which holds {kind}; write"
    " {number}%, or +{number} if it is meant as it stands",
    "threshold_scale.percent": "a threshold with % is a probability, but the scores run from"
    " {low:.3g} to {high:.3g}; write it in their own units, or add --logits if they are logits",
    "threshold_scale.tuned": "the scores run from {ours}, but from {theirs} in the tuning file, so"
    " its thresholds do not carry over; save both on one scale, or give the threshold with --at",
    "shared_tuning": "every model would be scored at the thresholds that --tune-on chose for one of"
    " them; store each model's report with its own --tune-on, and give that as --baseline",
    "one_against_rest": "{measure} would be that of each class against the rest; the whole model's"
    " is {whole}. For one class, name it with --positive, or its column with --label{point}",
    "one_against_rest.argmax": "{name} would be that of each class against the rest; the whole"
    " model's is {whole}",
    "unknown_name": "no result has {name}{why}",
    # Which rows were read
    "stacked_rows": "each value of {column} holds the same {rows}, as when several models or runs"
    " are stacked in one file; add --by {by} or --where {where}, --runs {by} for the mean over"
    " seeds, or else --cluster {id} if the rows belong together",
    "stacked_rows.compared": "each value of {column} holds the same rows, so --baseline-slice needs"
    " to know which go together; add --cluster {id}, the column that identifies a row",
    "own_output": "this is a file of rocpr's own --mistakes; move it out of the pool",
    "unpaired_rows.where": "--where does not hold in {baseline} for {rows} that it keeps here, so"
    " they are left out",
    "quoted_rows": 'quotes enclose lines that look like rows; write a quote inside a cell as "", or'
    " save the table as Parquet",
    "skipped_rows": "this may be a row or a comment; remove the line, or its #",
    "stray_row": "{label} has no score, and may be the title of another table; split the file, or"
    " leave the row out with --where {condition}",
    "labelled_list": "column {column} has several classes, yet all rows would be taken as {side};"
    " pass the file as FILE, or keep one class with --where",
    "rounded_scores": "{cell} does not fit a 64-bit float, so distinct scores may tie; take"
    " logarithms or subtract an offset first",
    "twin_clusters": "clusters are written both like {one} and like {other}, so one would count as"
    " two; save every shard in the same way",
    "twin_slices": "slices are written both like {one} and like {other}, so one would count as two;"
    " add :day to the --by column, or save every shard in the same way",
    "unchecked_pairing": "{reason}, so the rows cannot be paired by position; pair them with --id",
    "unchecked_pairing.ranked": "the scores in {ranked} are ranked and the rows of {other} are not,"
    " so they may be in another order; pair them with --id",
    "no_auc": "no result has an AUC, as each has one class; name the true classes with --label",
    "no_auc.folds": "{folds} has one class, so the mean has no AUC; stratify the folds, or drop"
    " --folds to pool their rows",
    # What was guessed, and the user can settle with an option
    "guessed_encoding": "the text is read as {encoding}, a guess that decides {name}; name the"
    " encoding with --encoding",
    "guessed_label": "{label} is taken as the label {why}",
    "guessed_score": "{score} is taken as the score, and {others} passed over; choose with {flag}",
    "guessed_score.rank": "{score} holds ranks; add --lower if rank 1 is the most positive, or name"
    " a column of scores with {flag}",
    "predicted_label": "{label} is exactly {rule}, so it may be the model's own prediction; give"
    " the true classes with --label{other} or --truth",
    "predicted_label.confidence": "{score} is high in every class, so it may be the confidence in a"
    " prediction, {label}; if so, give the true classes with --label{other} or --truth, and add"
    " --predicted",
    "confidence_score": "{score} looks like the confidence in the predicted class, not a score for"
    " the positive one; if so, add --predicted {column}",
    "other_class_score": "{score} looks like the score of class {other}, which is not the positive"
    " one; add --lower-is-positive, or change --positive",
    "partial_score": "{score} is the score of only one of the positive classes",
    "maybe_logits": "the class scores {scores} {why}, so they are not probabilities; if they are"
    " logits, add --logits",
    "not_logits": "{scores} lies between 0 and 1, as probabilities do; drop --logits",
    "listed_classes": "the label {label} lists several classes, and is no negative of {positive};"
    " give each class a column of its own, or name the negatives with --negative",
}

_BLOCKS = {
    "unmatched_scope": "no result in its scope has {name}{advice}",
    "nothing_searched": "--find-slices had no slice to look at: it needs about 30 rows of each"
    " class, and columns with values or ranges that many rows share",
    "nothing_searched.column": "--find-slices could not search {column}: it has no value that many"
    " rows share, and no range of numbers or of days",
    "no_whole_model": "{name} needs a score for each of three or more classes, which {file} lacks",
    "partial_summary": "{slices} left out of {names} for having {why}",
    "few_rows.regression": "{name} is worse, and only {rows} cannot show that this is noise",
    "baseline_below_chance": "the baseline's AUC, {auc:.3f}, is clearly below chance, so beating it"
    " shows nothing. If its scores run the other way, {turn}; or else gate on a floor",
    "hard_predictions.baseline": "the baseline's scores are hard predictions with two values, which"
    " understates its AUC and AP; name its column with --baseline-score",
    "lost_slices": "{baseline} has slices that this run lacks: {slices}",
    "other_prevalence": "{baseline} is {theirs:.1%} positive and this data {ours:.1%}, which alone"
    " moves {names}; compare AUC, or give both one --prevalence",
    "other_size": "the baseline has another {what}, which alone moves {names}; compare a"
    " rate, or score both models on the same rows",
    "other_classes": "{report} was made {theirs} and this run {ours}, so they may not measure the"
    " same thing; store it again",
    "shared_tuning.baseline": "the baseline is scored at the thresholds tuned on {file}, which may"
    " be another model's; compare with a report made with its own --tune-on",
}

_ADVICE = {
    # What was typed
    "unused_option": "{option} has no effect: {reason}",
    "plot_style": "--plot-style {file}: {fault}",
    "plot_folder": "--plot takes a folder, so the figures go inside one named {folder}; for their"
    " type, use --plot-format {choice}",
    "unmatched_where": "no row has {column}={value}, so --where {condition} {effect}.{hint}",
    "other_filter": "{report} was made with another --where ({where}), so it is of other rows",
    "tuned_on_other_column": "thresholds for {score} were chosen on the column {other}",
    "not_logits.spare": "the softmax runs over {count} logits, but the label has two classes; if"
    " each is the logit of a label of its own, drop --logits",
    # Which rows were read
    "many_dropped": "--drop-missing left out {dropped:,} of {rows:,} rows ({share:.0%}) for"
    " {score}; the rest may not stand for them",
    "unpaired_rows": "{rows} with no baseline score left out of every value, those of the new model"
    " too",
    "missing_cluster": "the rows whose {column} is {value} are taken as one cluster; if that means"
    " unknown, give each its own value, or leave them out with --where {condition}",
    "small_slices": "{slices} with fewer than {rows} left out",
    "near_unique_slices": "{slices:,} slices of {rows:,} rows are too small to score; group them in"
    " bands, as in --by age:30,50, or in periods, as in --by time:week",
    "unpaired_score": "no label goes with {scores}, which is left out",
    "unknown_prediction": "--predicted names {classes}, which no label does; such rows count as"
    " wrong",
    # How to read a value
    "pooled_differs": "AUC is {pooled:.3f} over all rows but {within:.3f} on average within slices,"
    " because the slices differ in their scores and their share of positives",
    "below_chance": "AUC {auc:.3f} is below chance. If the scores run the other way, {turn}; if the"
    " other class is positive, set --positive{guess}",
    "below_chance.noise": "AUC {auc:.3f} is below chance, but by no more than noise: the scores do"
    " not tell the classes apart{guess}",
    "constant_score": "every score is the same, so nothing is ranked; check --score",
    "hard_predictions": "the scores are hard predictions with two values, so each curve has one"
    " point and AUC is just balanced accuracy; pass probabilities or margins with --score",
    "rare_positives": "positives are rare ({percent:.2g}%), where ROC and AUC flatter; read AP and"
    " precision",
    "tied_optimum": "{ties:,} thresholds tie for {point}; the one that flags fewest rows is shown"
    " (--curve lists all)",
    "thin_bound": "{point} rests on {rows} in the data, and may not hold on new rows; {remedy}",
    "idle_bound": "{point} is met with no model, as {share:.3g} of all rows are negative; raise it",
    "few_rows": "only {rows}, so intervals and p-values are rough",
    "few_clusters": "the {kind}s are worth only {clusters}, so intervals and p-values may be too"
    " hopeful",
    "too_few_resamples": "with {resamples:,} resamples and {comparisons}, no difference in {name}"
    " can be significant, and a gate fails wherever every resample is worse; use --resamples"
    " {needed} or more",
    "wide_average": "the averages' intervals and p for {names} are only cautious bounds, worked out"
    " from those of the classes",
    "infinite_logloss": "{names} infinite: a row has probability 0 for its true class",
    "infinite_logloss.classes": "cross_entropy is infinite: a row has probability 0 for its class",
    "missing_font": "no installed font has {characters}, which the figures show as boxes; install"
    " one, such as Noto Sans CJK",
    "not_probabilities.figure": "scores that are not probabilities are left out of the {kinds}",
    # Why a value is undefined; the names follow
    "one_class": "there are no {kind} rows",
    "zero_denominator": "{empty} at {point}",
    "zero_denominator.expected": "every probability is 0",
    "no_fit.certain": "a probability is exactly 0 or 1, which has no log-odds (give logits, with"
    " --logits)",
    "no_fit.infinite": "a logit is infinite",
    "no_fit.constant": "all scores are equal",
    "no_fit.separated": "the scores separate the classes, and a steeper line always fits better",
    "no_fit.unsettled": "the logistic fit does not settle, as the scores are too extreme",
    "out_of_reach": "no threshold meets {point}; the best within reach is {measure} {reach:.6g}",
    "out_of_reach.many": "no threshold meets {point}",
    "no_threshold.infinite": "{point} flags nothing, which no threshold does when a score is"
    " infinite",
    "no_threshold.argmax": "argmax has no threshold",
    "no_threshold.constant": "{point} has no threshold, as all scores are equal",
    "not_probabilities": "the scores are not probabilities of the positive class ({why})",
    "not_probabilities.threshold": "the threshold at {point} is not a probability below 1",
    "not_probabilities.classes": "the classes' scores are not probabilities that add up to 1, so"
    " cross_entropy is undefined; see --logits",
    "no_variance.micro": "the micro average has no intervals or tests, as they need the same rows"
    " for every class, and no --count",
    "not_tuned": "this slice is missing from {rows}, or has one class there",
    "no_variance.standard": "no published method of --interval standard applies",
    "no_variance.row": "a class with one row shows no variance",
    "no_variance.resamples": "the value is undefined in too many resamples",
    "no_variance.cluster": "a class lies in one cluster, or the value is undefined in too many"
    " resamples",
    "fixed_threshold": "the threshold was given, tuned or shared, not chosen here",
    "infinite_logloss.field": "the loss is infinite",
    "undefined_baseline": "the baseline has no such value",
    "undefined_baseline.classes": "the baseline's scores are not probabilities that add up to 1, so"
    " it has no cross_entropy",
    "undefined_baseline.unpaired": "the baseline has no {names}, so the comparison is undefined",
    "no_variance.shared_clusters": "the slices share clusters, which the test of {names} cannot"
    " allow for, so there is none",
    "no_variance.unpaired": "one side of the comparison has no interval for {names}, so there is no"
    " test; a stored report has one only if it was made with -m NAME.low",
    "undefined_average": "the averages over classes are undefined, as these are: {classes}",
    "undefined_average.threshold": "each class has its own threshold; an average has none",
}

MESSAGES = {
    key: (consequence, message)
    for consequence, table in zip(Consequence, (_STOPS, _BLOCKS, _ADVICE), strict=True)
    for key, message in table.items()
}


class Diagnostic(NamedTuple):
    """A warning or an error about some results, about a file, or else about the evaluation."""

    code: str
    message: str
    consequence: Consequence
    file: str | None = None
    place: str | None = None  # the line or row in that file
    about: Sequence[tuple[str, str, str, str]] = ()  # each result's file, score, group and class
    gates: tuple[object, ...] = ()  # those that it blocks

    def at(self, file: str, place: str | None = None) -> "Diagnostic":
        """Return a copy that points at a file, and perhaps at a line or row in it."""
        return self._replace(file=file, place=place)

    def as_advice(self) -> "Diagnostic":
        """Return a copy that only warns."""
        return self._replace(consequence=Consequence.ADVISE)

    def unless_named(self, is_named: object, flags: str) -> "Diagnostic":
        """Return advice if the user made the doubtful choice, and a stop if rocpr guessed it.

        The stop's message then offers `flags`, the options that would confirm the guess.
        """
        if is_named:
            return self.as_advice()
        return self._replace(message=f"{self.message}. To take it as it is, add {flags}")

    def blocking(self, gates: Iterable[object]) -> "Diagnostic":
        """Return a copy that makes `gates` fail, or that only warns if there are none."""
        blocked = tuple(gates)
        return self._replace(gates=blocked) if blocked else self.as_advice()


def diagnose(key: str, /, **fields: object) -> Diagnostic:
    """Return the diagnostic with this key in `MESSAGES`, with `fields` filled into its text."""
    consequence, message = MESSAGES[key]
    return Diagnostic(key.partition(".")[0], message.format(**fields), consequence)


def stops_among(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics that stop the evaluation."""
    return [diagnostic for diagnostic in diagnostics if diagnostic.consequence is Consequence.STOP]


def raise_stops(diagnostics: Iterable[Diagnostic], file: str = "") -> None:
    """Raise the first stop, if any, as an `InputError`. It names `file` if the stop names none."""
    for stop in stops_among(diagnostics):
        blamed_file = file if stop.file in (None, "-") else str(stop.file)
        raise InputError(blamed_file, stop.message, stop.place)
