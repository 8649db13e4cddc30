# Copy this job into .gitlab-ci.yml, and set FOLDER. To comment, it needs the variable KEELSON_GITLAB_TOKEN.
keelson:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  timeout: 30m
  variables:
    FOLDER: addons
    KEELSON_VERSION: main # Pin a commit.
    KUBE_VERSION: "1.37" # The only version that the sandbox can have without micromamba.
    GIT_DEPTH: "0" # A shallow clone may lack the base.
    # GitLab caches only paths inside the project. Go's build cache is too large to keep.
    XDG_CACHE_HOME: $CI_PROJECT_DIR/.cache
    GOCACHE: /tmp/go-build
  cache:
    key: keelson-$KUBE_VERSION
    paths: [.cache/keelson]
    when: always
  artifacts:
    expose_as: Keelson report
    paths: [keelson-report.md]
    when: always
  before_script:
    - apt-get update --quiet=2 && apt-get install --yes --quiet=2 jq
    - go install "github.com/keelson-dev/keelson/cmd/keelson@$KEELSON_VERSION"
  script:
    # The target's commit is set only in a merged results pipeline, whose checkout contains it.
    - |
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      status=0
      keelson validate -f "$FOLDER" --fetch || status=$?
      keelson diff -f "$FOLDER" --base "$base" --rehearse --kube-version "$KUBE_VERSION" -o markdown >keelson-report.md || status=$?
      exit "$status"
  # This runs after a failure too, and does not change the job's result.
  after_script:
    - |
      set -euo pipefail
      test -s keelson-report.md || echo "Keelson wrote no report. See the job's log." >keelson-report.md
      if [ -z "${KEELSON_GITLAB_TOKEN:-}" ] || [ "$CI_JOB_STATUS" = canceled ]; then
        echo "Not commenting. The report is the artifact keelson-report.md."
        exit 0
      fi
      api() { curl --silent --show-error --fail --header "PRIVATE-TOKEN: $KEELSON_GITLAB_TOKEN" "$@"; }
      marker="<!-- keelson diff $FOLDER -->"
      notes="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      author=$(api "$CI_API_V4_URL/user" | jq .id)
      id='' page=1
      while [ -z "$id" ]; do
        listed=$(api "$notes?sort=asc&per_page=100&page=$page")
        [ "$(jq length <<<"$listed")" -gt 0 ] || break
        id=$(jq --argjson author "$author" --arg marker "$marker" \
          'first(.[] | select(.author.id == $author and (.body | startswith($marker))) | .id)' <<<"$listed")
        page=$((page + 1))
      done
      if [ -n "$id" ]; then method=PUT url="$notes/$id"; else method=POST url=$notes; fi
      # GitLab would run a line that begins with a slash as a quick action.
      sed 's|^/| /|' keelson-report.md | jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n\n" + .)}' |
        api --request "$method" --header 'Content-Type: application/json' --data-binary @- --output /dev/null "$url"
