name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        releases: [pinned, newest]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.releases == 'pinned' && '3.11' || '3.13' }}
          cache: pip
      - name: Install the pinned releases
        if: matrix.releases == 'pinned'
        run: |
          python -m pip install --quiet "$(grep ^torch== requirements-dev.txt)" --index-url https://download.pytorch.org/whl/cpu
          grep -E '^(numpy|jax|jaxlib)==' requirements-dev.txt | xargs python -m pip install --quiet
      - uses: ./
        with:
          budget: 1h
          backends: numpy,torch,jax,jax:jit,torch:compile
          shard: ${{ matrix.shard }}/4
          name: ${{ matrix.releases }}
          last-step: false

  report:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        releases: [pinned, newest]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --quiet torch --index-url https://download.pytorch.org/whl/cpu
      - run: python -m pip install --quiet .
      - uses: actions/cache/restore@v5
        with:
          path: .difffuzz-cache
          key: ${{ matrix.releases }}-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ matrix.releases }}-corpus-
      - uses: actions/download-artifact@v7
        with:
          pattern: ${{ matrix.releases }}-*
          path: shards
      - name: Merge the shards
        run: |
          status=0
          difffuzz merge corpus shards/* --corpus .difffuzz-cache --out night || status=$?
          cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: report-${{ matrix.releases }}
          path: night
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: .difffuzz-cache
          key: ${{ matrix.releases }}-corpus-${{ github.run_id }}-${{ github.run_attempt }}

  # Runs once the repository has a runner with these labels, and its variable GPU_RUNNER is true.
  gpu:
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --quiet . "jax[cuda13]" pytest
      - run: python -m pytest -q tests/devices/test_gpu.py tests/devices/test_pairs.py
      - uses: ./
        with:
          budget: 1h
          backends: torch:cuda,jax:gpu,torch,jax
          target: torch:cuda,jax:gpu
          name: gpu
