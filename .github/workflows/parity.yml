name: Parity

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: parity-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    env:
      SCENARIOS: fixtures # yours: the folder above your scenarios
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 2 # a pull request is checked out as a merge, whose first parent is the base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install # yours: your app and agno-port
        run: |
          python -m pip install --upgrade pip
          python -m pip install . --group fixtures
      - name: Check
        run: |
          # The log quotes the app's text, which the runner must not take for its commands.
          echo "::stop-commands::parity-$GITHUB_RUN_ID"
          trap 'echo "::parity-$GITHUB_RUN_ID::"' EXIT
          agno-port report "$SCENARIOS" --out "$RUNNER_TEMP/parity"
      - name: Diff
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: |
          echo "::stop-commands::parity-$GITHUB_RUN_ID"
          trap 'echo "::parity-$GITHUB_RUN_ID::"' EXIT
          base="$RUNNER_TEMP/base" page="$RUNNER_TEMP/parity/diff.md"
          git worktree add --quiet --detach "$base" HEAD^
          mkdir -p "$base/$SCENARIOS" "$RUNNER_TEMP/parity"
          # A change is for the reviewer to judge, and does not fail the gate.
          agno-port diff "$base/$SCENARIOS" "$SCENARIOS" --markdown "$page" ||
            [ -f "$page" ] || echo '**No diff:** the scenarios could not be compared. See the log.' > "$page"
          echo >> "$page"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: |
          mkdir -p "$RUNNER_TEMP/parity" && cd "$RUNNER_TEMP/parity"
          [ -f report.md ] || echo '**No verdict:** the gate wrote no report. See its log.' > report.md
          touch diff.md
          cat diff.md report.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: parity
          path: ${{ runner.temp }}/parity
          overwrite: true

  # The only job that can write. It runs none of the pull request's code.
  comment:
    needs: gate
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        continue-on-error: true # even with no report, an earlier pass must not stay up
        with:
          name: parity
      - name: Comment
        env:
          TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          RESULT: ${{ needs.gate.result }}
          MARK: <!-- agno-port parity -->
        run: |
          api() {
            curl --silent --show-error --fail --header "Authorization: Bearer $TOKEN" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/$1" "${@:2}"
          }
          touch diff.md report.md
          cat diff.md report.md > both.md
          jq --null-input --rawfile report both.md \
            --arg run "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" '
            (if ($report | length) > 60000 then " The report is cut short here." else "" end) as $cut
            | {body: "\(env.MARK)\nParity gate on \(env.COMMIT): [\(env.RESULT)](\($run)).\($cut)\n\n\($report[:60000])"}
          ' > comment.json
          for ((page = 1; ; page++)); do
            api "$NUMBER/comments?per_page=100&page=$page" > page.json
            id=$(jq 'first(.[] | select(.user.login == "github-actions[bot]")
              | select(.body | startswith(env.MARK)) | .id)' page.json)
            if [ -n "$id" ] || [ "$(jq length page.json)" -lt 100 ]; then break; fi
          done
          if [ -n "$id" ]; then
            api "comments/$id" --request PATCH --json @comment.json > /dev/null
          else
            api "$NUMBER/comments" --json @comment.json > /dev/null
          fi
