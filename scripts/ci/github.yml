# A GitHub Actions workflow: copy it to .github/workflows/. The runner needs a GPU, and samebits on
# its PATH. If the repository has the baseline file, only what is new since then fails the job.
name: GPU kernels

# Not on pull requests: from a fork, they would run a stranger's code on your runner.
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  samebits:
    runs-on: [self-hosted, linux]  # add your GPU runners' label
    timeout-minutes: 60
    env:
      # Your cases and plugins go here. Without --expect-devices, a runner with no GPU would pass.
      SAMEBITS_OPTIONS: --tier smoke --device all --expect-devices 1
      SAMEBITS_BASELINE: samebits-baseline.json
    steps:
      - uses: actions/checkout@v4
      - name: Run samebits
        # With exec, a cancelled job's signal reaches samebits, which still writes its reports.
        run: |
          read -ra options <<<"$SAMEBITS_OPTIONS"
          if [[ -f $SAMEBITS_BASELINE ]]; then options+=(--baseline "$SAMEBITS_BASELINE"); fi
          rm -rf samebits-out && mkdir samebits-out
          exec samebits run "${options[@]}" --report samebits-out/report.json \
            --markdown samebits-out/summary.md --html samebits-out/report.html
        shell: bash
      - name: Show the summary
        if: always()
        run: |
          if [[ -f samebits-out/summary.md ]]; then
            cat samebits-out/summary.md >>"$GITHUB_STEP_SUMMARY"
          fi
        shell: bash
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: samebits
          path: samebits-out/
