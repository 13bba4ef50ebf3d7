"""The table of warnings. A code is permanent; its messages may change."""

from collections.abc import Sequence
from typing import NamedTuple

# A key is a code, or `code.variant` where one code has several messages.
MESSAGES = {
    # What was typed
    "repeated_option": "{flag} was given more than once; only the last, {last}, is used",
    "unused_option": "{option} has no effect: {reason}",
    "unusable_tmpdir": "TMPDIR ({folder}) cannot be written to, so temporary files go to {used}",
    "plot_style": "--plot-style {file}: {fault}",
    "plot_folder": "--plot takes a folder, so the figures go inside one named {folder}; for their"
    " type, use --plot-format {choice}",
    "bound_out_of_range": "{gate}: {measure} lies between {low:g} and {high:g}; for a percentage,"
    " add %",
    "same_file.baseline": "the baseline {file} is the input itself, so nothing can differ; check"
    " --baseline",
    "same_file.tuning": "the tuning file {file} is also the input, so its thresholds flatter these"
    " rows; check --tune-on",
    "same_file.pool": "{file} and {other} are links to one file, so its rows count twice",
    "same_file.lists": "--positive-scores and --negative-scores are the same file",
    # Which rows were read
    "unmatched_where": "no row has {column}={value}, so --where {condition} {effect}.{hint}",
    "many_dropped": "--drop-missing left out {dropped:,} of {rows:,} rows ({share:.0%}) for"
    " {score}; the rest may not stand for them",
    "unpaired_rows": "{rows} with no baseline score left out of every value, those of the new model"
    " too",
    "unpaired_rows.where": "{rows} left out because --where does not hold for them in {baseline}",
    "quoted_rows": "{file}, {place}: quotes enclose lines that look like rows; they are taken as"
    " {taken}. Check the number of rows",
    "skipped_rows.comment": "{file}, {place} looks like a row, but is skipped as a comment; remove"
    " its # if it is data",
    "skipped_rows.blank": "{file}, {place} is skipped as empty, but error cells such as #N/A look"
    " the same in this format; save it as .xlsx or .csv to be sure",
    "stray_row": "{file}, {place}: {label} has no score and is left out by --negative; if it is the"
    " title of another table, split the file",
    "merged_cells": "{file}: column {column} has empty cells, which may be merged ones in this"
    " format; save it as .xlsx to be sure",
    "unchecked_table": "{folder} is {kind} table, and its log does not show that these files are"
    " live; they may hold deleted rows",
    "labelled_list": "{file} has several classes in its column {column}, yet all its rows are taken"
    " as {side}; pass it as FILE instead",
    "missing_cluster": "the rows whose {column} is {value} are taken as one cluster; if that means"
    " unknown, give each its own value, or leave them out with --where {condition}",
    "rounded_scores": "{cell} does not fit a 64-bit float, so distinct scores may have tied; take"
    " logarithms or subtract an offset first",
    "rounded_scores.threshold": "the scores are 32-bit floats, whose {point} is {score!r}, so"
    " {point} does not flag those rows; give that number to flag them",
    "twin_clusters": "clusters are written both like {one} and like {other}, and --cluster compares"
    " text, so one may count as two",
    "small_slices": "{slices} with fewer than {rows} left out",
    "near_unique_slices": "{slices:,} slices of {rows:,} rows are too small to score; group them in"
    " bands, as in --by age:30,50, or in periods, as in --by time:week",
    "partial_summary": "{slices} left out of {names} for having {why}",
    "pooled_differs": "AUC is {pooled:.3f} over all rows but {within:.3f} on average within slices,"
    " because the slices differ in their scores and their share of positives",
    "unmatched_scope": "{gate} matches no result that has {name}{advice}",
    "lost_slices": "{baseline} has slices that this run lacks, so no gate checks them: {slices}",
    "shared_tuning.baseline": "the baseline is scored at the thresholds tuned on {file}; if it is"
    " another model, compare with a report made with its own --tune-on",
    "shared_tuning.models": "every file is scored at the thresholds tuned on {file}, which suit"
    " only the model that wrote it",
    "other_classes": "{report} was made {theirs} and this run {ours}, so they may not measure the"
    " same thing",
    "other_filter": "{report} was made with another --where ({where}), so it is of other rows",
    "other_prevalence": "{baseline} is {theirs:.1%} positive and this data {ours:.1%}, which alone"
    " moves AP and precision; compare AUC, or give both one --prevalence",
    "twin_slices": "{one} and {other} are different slices, as --by compares text",
    "unchecked_pairing": "rows are paired by position and {reason}, so a reordering would go"
    " unseen; pair the rows with --id",
    "unchecked_pairing.truth": "labels are paired by position and {reason}; check that {truth} is"
    " in the same order, or pair the rows with --id",
    "unchecked_pairing.tuning": "there are no labels, and those of {truth} are taken by position,"
    " which is right only if it scores the very same rows",
    "unchecked_pairing.where": "--where keeps other lines of the baseline than of the input, and"
    " these are paired by position; pair the rows with --id",
    # What was guessed
    "guessed_encoding": "{file} is read as {encoding}, which is a guess; if names such as {name}"
    " look wrong, set --encoding",
    "guessed_label.content": "{label} is taken as the label only because it is the one column that"
    " could be; confirm it with --label",
    "guessed_label.word": "{label} is taken as the label only for a word in its name; confirm it"
    " with --label",
    "guessed_label.by": "{label} is taken as the label, though --by slices it too; confirm it or"
    " name another with --label",
    "guessed_score": "{score} is taken as the score, and {others} passed over; choose with {flag}",
    "guessed_score.rank": "{score} holds ranks; name a column of scores with {flag}, or add --lower"
    " if rank 1 is the most positive",
    "predicted_label": "{label} may be the model's own prediction, with the true classes in"
    " {other}; name the label with --label",
    "predicted_label.follows": "{label} is exactly {rule}, so it may be the model's own prediction;"
    " give the true classes with --label or --truth",
    "predicted_label.confidence": "{score} is high in every class, so it may be the confidence in a"
    " prediction, {label}; if so, give the true classes with --truth, and add --predicted",
    "confidence_score": "{score} looks like the confidence in the predicted class, not a score for"
    " the positive one; if so, add --predicted {column}",
    "confidence_score.baseline": "the baseline's {score} looks like the confidence in the predicted"
    " class, which understates that model; check --baseline-score",
    "other_class_score": "{score} looks like the score of class {other}, which is not the positive"
    " one; add --lower-is-positive, or change --positive",
    "partial_score": "{score} is the score of only one of the positive classes; name a column for"
    " them all with --score",
    "uneven_pair": "{names} do not add up to a constant, so they are taken as {taken}; if they are"
    " logits, add --logits",
    "maybe_logits": "the class scores {scores} {why}, so they are not probabilities; if they are"
    " logits, add --logits",
    "not_logits": "{scores} lies between 0 and 1, as probabilities do; if that is what it holds,"
    " drop --logits",
    "not_logits.spare": "the softmax runs over {count} logits, but the label has two classes; if"
    " each is the logit of a label of its own, drop --logits",
    "not_logits.one_hot": "each logit is taken on its own, with no softmax, as the labels are"
    " several columns; if each row has just one class, give them as one column",
    "logit_threshold": "under --logits the threshold {point} is a log-odds; a probability of"
    " {point} is the threshold {log_odds:.6g}",
    "unpaired_score": "no label goes with {scores}, which is left out",
    "unknown_prediction": "--predicted names {classes}, which no label does; such rows count as"
    " wrong",
    "one_against_rest": "{measure} is that of each class against the rest, and averages are their"
    " mean; the whole model's is {whole}",
    "no_whole_model": "{names} needs one column of labels, and a score for each of three or more"
    " classes{instead}",
    "several_negatives": "the negatives are {classes}; to keep just one class, add --negative",
    "tuned_on_other_column": "thresholds for {score} were chosen on the column {other}",
    # Values that mislead
    "below_chance": "AUC {auc:.3f} is below chance. If the scores run the other way, {turn}; if the"
    " other class is positive, set --positive{guess}",
    "below_chance.noise": "AUC {auc:.3f} is below chance, but by no more than noise: the scores do"
    " not tell the classes apart{guess}",
    "baseline_below_chance": "the baseline's AUC, {auc:.3f}, is below chance, so beating it shows"
    " nothing{advice}",
    "constant_score": "every score is the same, so nothing is ranked; check --score",
    "hard_predictions": "the scores are hard predictions with two values, so each curve has one"
    " point and AUC is just balanced accuracy; pass probabilities or margins with --score",
    "hard_predictions.baseline": "the baseline's scores are hard predictions with two values, which"
    " understates its AUC and AP; check --baseline-score",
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
    "no_threshold.constant": "{point} has no threshold, as all scores are equal",
    "not_probabilities": "the scores are not probabilities of the positive class ({why})",
    "not_probabilities.threshold": "the threshold at {point} is not a probability below 1",
    "not_probabilities.classes": "the classes' scores are not probabilities that add up to 1, so"
    " cross_entropy is undefined; see --logits",
    "no_variance.micro": "the micro average has no intervals or tests, as they need the same rows"
    " for every class, and no --count",
    "not_tuned": "this slice is missing from {rows}, or has one class there",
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
    "no_variance.unpaired": "one side of the comparison has no interval for {names}, so there is no"
    " test; a stored report has one only if it was made with -m NAME.low",
    "undefined_average": "the averages over classes are undefined, as these are: {classes}",
    "undefined_average.threshold": "each class has its own threshold; an average has none",
}


class Diagnostic(NamedTuple):
    """A warning, and what it concerns: some results, a file, or with neither the whole run."""

    code: str
    message: str
    file: str | None = None
    about: Sequence[tuple[str, str, str, str]] = ()  # each result's file, score, group and class


def warning(key: str, /, **fields: object) -> Diagnostic:
    return Diagnostic(key.partition(".")[0], MESSAGES[key].format(**fields))
