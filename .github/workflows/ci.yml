name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  REFLEXION_TEST_DATA: none # These machines have no copy of the public data sets.
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run
  # Written without a Mac at hand: nobody has seen this job run.
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Without CI set, tests that need a browser, Postgres or the games are skipped.
      - run: env -u CI make test
      - name: Fail if the tests of confinement were skipped
        run: .venv/bin/python -c "from reflexion_graph import code_tests; code_tests()"
