"""Makes the example files and the demo: out-of-fold predictions, and those of several seeds.

The data is the Breast Cancer Wisconsin (Diagnostic) and Wine sets, as shipped with scikit-learn;
see README.md here for their credit. Run: python examples/make_predictions.py
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HERE = Path(__file__).parent
SURFACE = ["mean texture", "mean smoothness", "mean symmetry"]
# Each model sees only a few of the 30 features, or all three would be close to perfect.
MODELS = {
    "logistic": (
        make_pipeline(StandardScaler(), LogisticRegression()),
        ["mean radius", "mean texture"],
    ),
    "forest": (RandomForestClassifier(300, min_samples_leaf=5, random_state=0), SURFACE),
    "bayes": (GaussianNB(), ["mean symmetry", "mean fractal dimension"]),
}


def seeds(features, malignant):
    """Two recipes for a small neural network, each trained with five seeds on half of the rows."""
    train, test = train_test_split(
        features.index, test_size=0.5, stratify=malignant, random_state=0
    )
    test, runs = test.sort_values(), []
    for seed in range(1, 6):
        run = pd.DataFrame({"id": test + 1, "seed": seed, "label": malignant[test]})
        for recipe, units in (("old", 4), ("new", 6)):
            network = MLPClassifier(
                [units], max_iter=60, learning_rate_init=0.002, random_state=seed
            )
            model = make_pipeline(StandardScaler(), network)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(features.loc[train], malignant[train])
            run[recipe] = model.predict_proba(features.loc[test])[:, 1].round(6)
        runs.append(run)
    return pd.concat(runs)


def wines():
    """Out-of-fold probabilities of three cultivars, from two of the 13 features."""
    data = load_wine(as_frame=True)
    cultivar = data.target.map(dict(enumerate("abc")))
    model = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    features = data.data[["alcohol", "malic_acid"]]
    predicted = cross_val_predict(model, features, cultivar, cv=folds, method="predict_proba")
    table = pd.DataFrame(predicted.round(6), columns=["prob_a", "prob_b", "prob_c"])
    return pd.concat([cultivar.rename("label"), table], axis=1)


def main():
    data = load_breast_cancer(as_frame=True)
    malignant = (data.target == 0).astype(int)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(data.data, malignant))
    table = pd.DataFrame(
        {"id": np.arange(1, len(malignant) + 1), "fold": 0, "malignant": malignant}
    )
    for number, (_, held_out) in enumerate(folds, 1):
        table.loc[held_out, "fold"] = number
    for name, (model, features) in MODELS.items():
        predicted = cross_val_predict(
            model, data.data[features], malignant, cv=folds, method="predict_proba"
        )
        table[f"{name}_prob"] = predicted[:, 1].round(6)

    def one_model(column):
        return table.rename(columns={"malignant": "label", column: "score"})[
            ["id", "fold", "label", "score"]
        ]

    best = one_model("logistic_prob")
    files = {
        HERE / "models.csv": table,
        HERE.parent / "rocpr_cli" / "data" / "demo.csv": table,
        HERE / "predictions.csv": best,
        HERE / "baseline.csv": one_model("forest_prob"),
        HERE / "validation.csv": best[best.fold <= 3],
        HERE / "test.csv": best[best.fold > 3],
        HERE / "seeds.csv": seeds(data.data[[*SURFACE, "mean radius"]], malignant),
        HERE / "wines.csv": wines(),
    }
    for path, frame in files.items():
        frame.to_csv(path, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
