# Add to .gitlab-ci.yml. Set the variable ROCPR_SOURCE to git+ and the URL of rocpr's repository.
evaluate:
  image: python:3.12
  script:
    - pip install "$ROCPR_SOURCE"
    - rocpr predictions.csv --config gates.toml -o rocpr.xml -o report.html
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: rocpr.xml
