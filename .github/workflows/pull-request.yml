name: pull request
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: .ci/run
      - name: Replay the shipped corpus
        run: .venv/bin/difffuzz replay

  # A change of the pinned libraries must bring no regression that nobody has read.
  regressions:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Install this branch's pins, and read those of its base
        id: pins
        env:
          BASE: ${{ github.base_ref }}
        run: |
          pins='^(numpy|jax|jaxlib|torch)=='
          python -m pip install --quiet "$(grep ^torch== requirements-dev.txt)" --index-url https://download.pytorch.org/whl/cpu
          grep -E "$pins" requirements-dev.txt | xargs python -m pip install --quiet
          git fetch --quiet --depth 1 origin "$BASE"
          echo "base=$(git show FETCH_HEAD:requirements-dev.txt | grep -E "$pins" | xargs)" >> "$GITHUB_OUTPUT"
      - uses: ./
        with:
          budget: 3m
          baseline: ${{ steps.pins.outputs.base }}
          corpus: .fuzz/regressions
          name: regressions
