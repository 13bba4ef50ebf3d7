# Copy to .github/workflows/. Set the variable ROCPR_SOURCE to git+ and the URL of rocpr's repository.
name: Evaluate
on: pull_request

jobs:
  evaluate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "${{ vars.ROCPR_SOURCE }}"
      - name: Fail on a real regression
        run: >
          rocpr predictions.csv --baseline baseline.csv --id id
          --require 'auc>=0.9' --no-regression auc
          -o report.html -f markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: rocpr-report
          path: report.html
