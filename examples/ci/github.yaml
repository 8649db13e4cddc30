# Copy this file to .github/workflows/keelson.yaml, and set FOLDER.
name: Keelson

on:
  pull_request:
  # A pull request can read the default branch's cache, but not another pull request's. This run fills it.
  push:
    branches: [main]

permissions: {}

concurrency:
  group: keelson-${{ github.ref }}
  cancel-in-progress: true

env:
  FOLDER: addons
  KEELSON_VERSION: main # Pin a commit.
  KUBE_VERSION: "1.34"

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
    steps:
      # The checkout is the pull request merged into its base, so HEAD^1 is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false

      # Without micromamba, the first rehearsal builds Kubernetes from source.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Resolve Keelson's version
        id: keelson
        working-directory: ${{ runner.temp }}
        run: go list -m -f 'version={{.Version}}' "github.com/keelson-dev/keelson@$KEELSON_VERSION" >>"$GITHUB_OUTPUT"

      - uses: actions/cache@v4
        id: cache
        with:
          key: keelson-${{ runner.os }}-${{ runner.arch }}-${{ steps.keelson.outputs.version }}-${{ env.KUBE_VERSION }}
          path: |
            ~/.cache/keelson
            ~/go/bin/keelson

      - name: Install Keelson and the sandbox's programs
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          VERSION: ${{ steps.keelson.outputs.version }}
        run: |
          go install "github.com/keelson-dev/keelson/cmd/keelson@$VERSION"
          keelson sandbox --kube-version "$KUBE_VERSION" -- true

      - name: Validate
        run: keelson validate -f "$FOLDER" --fetch

      - name: Diff and rehearse
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: keelson diff -f "$FOLDER" --base 'HEAD^1' --rehearse --kube-version "$KUBE_VERSION" -o markdown >"$RUNNER_TEMP/report.md"

      - name: Write the job summary
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: |
          test -s "$RUNNER_TEMP/report.md" || echo "Keelson wrote no report. See the job's log." >"$RUNNER_TEMP/report.md"
          cat "$RUNNER_TEMP/report.md" >>"$GITHUB_STEP_SUMMARY"

      # The token of a fork's pull request cannot comment.
      - name: Comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          marker="<!-- keelson diff $FOLDER -->"
          issues="repos/$GITHUB_REPOSITORY/issues"
          id=$(gh api --paginate "$issues/$NUMBER/comments" | jq --slurp --arg marker "$marker" \
            'first(.[][] | select(.user.login == "github-actions[bot]" and (.body | startswith($marker))) | .id)')
          jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n\n" + .)}' "$RUNNER_TEMP/report.md" >"$RUNNER_TEMP/comment.json"
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --input "$RUNNER_TEMP/comment.json"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --input "$RUNNER_TEMP/comment.json"
          fi
