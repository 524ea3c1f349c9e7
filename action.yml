name: difffuzz
description: Replay a corpus, fuzz with a fresh seed, write a job summary, and fail only for open findings.
inputs:
  budget:
    description: Wall-clock time for the night, such as 30m.
    default: 10m
  backends:
    description: Comma-separated. By default those of [tool.difffuzz], or numpy, torch and JAX.
    default: ""
  target:
    description: The backends whose findings count, comma-separated. By default all.
    default: ""
  baseline:
    description: >-
      What to hold the backends against, so that only a regression fails: pinned pip requirements such as torch==2.13.0,
      or a git ref of this repository, which is installed with pip.
    default: ""
  baseline-of:
    description: The backends that the baseline is another build of, comma-separated. By default the targets, or else all.
    default: ""
  corpus:
    description: The corpus folder. What is committed there is merged with what earlier nights found.
    default: corpus
  shard:
    description: This job's share of a matrix, such as 2/4.
    default: 1/1
  name:
    description: Tells apart the caches and artifacts of several uses in one repository.
    default: difffuzz
  last-step:
    description: Set to false in a matrix whose shards a later job merges. Then findings neither fail nor are cached.
    default: "true"
runs:
  using: composite
  steps:
    - name: Install difffuzz
      shell: bash
      run: |
        # The usual torch brings gigabytes of CUDA with it. One that is installed already stays.
        command -v nvidia-smi > /dev/null || python -m pip install --quiet torch --index-url https://download.pytorch.org/whl/cpu
        python -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Install the baseline
      if: inputs.baseline != ''
      shell: bash
      env:
        BASELINE: ${{ inputs.baseline }}
      run: |
        python -m venv --without-pip "$RUNNER_TEMP/baseline"
        # It sees this job's packages behind its own, so that only what the baseline installs differs.
        site='import sysconfig; print(sysconfig.get_path("purelib"))'
        echo "import site; site.addsitedir('$(python -c "$site")')" > "$("$RUNNER_TEMP/baseline/bin/python" -c "$site")/job.pth"
        if [[ $BASELINE != *==* ]]; then  # A bare name must not be looked up on an index.
          git fetch --quiet --depth 1 origin -- "$BASELINE"
          git worktree add --quiet --force --detach "$RUNNER_TEMP/source" FETCH_HEAD
          git -C "$RUNNER_TEMP/source" submodule update --quiet --init --recursive
          wanted=("$RUNNER_TEMP/source")
        else
          read -ra wanted <<< "$BASELINE"
        fi
        "$RUNNER_TEMP/baseline/bin/python" -m pip install --quiet -- "${wanted[@]}"
    - name: Restore the previous night's corpus
      uses: actions/cache/restore@v5
      with:
        path: .difffuzz-cache
        key: ${{ inputs.name }}-corpus-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ inputs.name }}-corpus-
    - name: Replay and fuzz
      id: night
      shell: bash
      env:
        BUDGET: ${{ inputs.budget }}
        BACKENDS: ${{ inputs.backends }}
        TARGET: ${{ inputs.target }}
        BASELINE: ${{ inputs.baseline }}
        BASELINE_OF: ${{ inputs.baseline-of || inputs.target || inputs.backends || 'numpy,torch,jax' }}
        CORPUS: ${{ inputs.corpus }}
        SHARD: ${{ inputs.shard }}
        LAST_STEP: ${{ inputs.last-step }}
      run: |
        echo "shard=${SHARD%%/*}" >> "$GITHUB_OUTPUT"
        mkdir -p .difffuzz-cache "$CORPUS"
        difffuzz merge "$CORPUS" --corpus .difffuzz-cache
        old=@$RUNNER_TEMP/baseline
        status=0
        difffuzz nightly --budget "$BUDGET" --shard "$SHARD" --corpus .difffuzz-cache --out night \
          ${BACKENDS:+-b "$BACKENDS"} ${TARGET:+--target "$TARGET"} \
          ${BASELINE:+--baseline "${BASELINE_OF//,/$old,}$old"} &
        night=$!
        # Cancelling a job signals only this shell. A signal ends the first wait, and the second waits for the reports.
        trap 'kill -TERM "$night"' INT TERM
        wait "$night" || status=$?
        if [ "$status" -gt 128 ]; then wait "$night" || true; fi
        if [ "$LAST_STEP" = true ]; then
          if [ -f night/summary.md ]; then cat night/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
        elif [ "$status" -eq 1 ]; then
          status=0
        fi
        exit "$status"
    - name: Upload the reports and new entries
      if: always()
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.name }}-${{ steps.night.outputs.shard }}
        path: night
        include-hidden-files: true  # The ledger.
    - name: Keep the corpus for the next night
      if: always() && inputs.last-step == 'true'
      uses: actions/cache/save@v5
      with:
        path: .difffuzz-cache
        key: ${{ inputs.name }}-corpus-${{ github.run_id }}-${{ github.run_attempt }}
