stages:
  evaluate:
    cmd: rocpr predictions.csv -o metrics.json --curve curves.json
    deps: [predictions.csv]
    outs:
      - metrics.json: {cache: false}
      - curves.json: {cache: false}
metrics: [metrics.json]
plots:
  - ROC:
      x: fpr
      y: {curves.json: tpr}
      template: dvc-curves.json
  - Precision-recall:
      x: recall
      y: {curves.json: precision}
      template: dvc-curves.json
