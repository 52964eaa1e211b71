name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  campaign:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [reference, codex]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install .
      - name: Install the newest Codex, and allow the user namespaces that isolate it
        if: matrix.target == 'codex'
        run: |
          npm install --global @openai/codex@latest
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache/restore@v5
        with:
          path: corpus
          key: corpus-${{ matrix.target }}-${{ github.run_id }}
          restore-keys: corpus-${{ matrix.target }}-
      - name: Fuzz (the merged result gives the verdict)
        run: >
          rollcheck fuzz ${{ matrix.target }} --time 3600 -n "$(nproc)" --shard ${{ matrix.shard }}/4
          --seed ${{ github.run_number }} --corpus corpus --out out
          --known .github/known/${{ matrix.target }}.json || test $? = 1
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: shard-${{ matrix.target }}-${{ matrix.shard }}
          path: |
            out
            corpus

  merge:
    needs: campaign
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        target: [reference, codex]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install .
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-${{ matrix.target }}-*
          path: shards
      - name: Merge results and corpora
        run: |
          corpora=()
          for folder in shards/*/corpus; do corpora+=(--corpus-from "$folder"); done
          rollcheck merge shards/*/out --out report --corpus corpus "${corpora[@]}"
      - if: always()
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v5
        if: always()
        with:
          path: corpus
          key: corpus-${{ matrix.target }}-${{ github.run_id }}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: report-${{ matrix.target }}
          path: report

  mutants:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install .
      - name: Kill every mutant under ten fresh seeds
        run: rollcheck mutants --seeds 10 --seed "$((GITHUB_RUN_NUMBER * 10))"

  machines:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install .
      - name: Run the Hypothesis state machines on the reference
        env:
          ROLLCHECK_EXAMPLES: 10000
        run: >
          pytest -n auto --pyargs rollcheck.stateful_tests --hypothesis-seed "$GITHUB_RUN_NUMBER"
