# A GitLab CI job: copy it into .gitlab-ci.yml, or include it. The runner needs a GPU, bash, and
# samebits on its PATH. If the repository has the baseline file, only what is new since then fails.
samebits:
  tags: [gpu]
  timeout: 1h
  variables:
    # Your cases and plugins go here. Without --expect-devices, a runner with no GPU would pass.
    SAMEBITS_OPTIONS: --tier smoke --device all --expect-devices 1
    SAMEBITS_BASELINE: samebits-baseline.json
  script:
    - |
      read -ra options <<<"$SAMEBITS_OPTIONS"
      if [[ -f $SAMEBITS_BASELINE ]]; then options+=(--baseline "$SAMEBITS_BASELINE"); fi
      rm -rf samebits-out && mkdir samebits-out
      samebits run "${options[@]}" --report samebits-out/report.json \
        --junit samebits-out/junit.xml --html samebits-out/report.html
  artifacts:
    when: always
    paths: [samebits-out/]
    reports:
      junit: samebits-out/junit.xml
