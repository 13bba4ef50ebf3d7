"""Writes visits.csv: out-of-fold predictions of who sees a doctor, beside their features.

The data is from the RAND Health Insurance Experiment, as shipped with statsmodels; see README.md
here for its credit. Run: python examples/make_visits.py
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import randhie


def main():
    data = randhie.load_pandas().data
    visited = (data.pop("mdvis") > 0).astype(int)
    # Fitted to the last digit, so that every version of scikit-learn gives the same file.
    model = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-12))
    folds = KFold(5, shuffle=True, random_state=0)
    score = cross_val_predict(model, data, visited, cv=folds, method="predict_proba")[:, 1]
    ratings = [data.hlthg == 1, data.hlthf == 1, data.hlthp == 1]
    table = {
        "coinsurance": np.expm1(data.lncoins).round().astype(int),
        "deductible": data.idp.map({0: "no", 1: "yes"}),
        "diseases": data.disea.round(1),
        "health": np.select(ratings, ["good", "fair", "poor"], "excellent"),
        "label": visited,
        "score": score.round(4),
    }
    pd.DataFrame(table).to_csv("visits.csv", index=False)


if __name__ == "__main__":
    main()
