# All the examples at once: gembridge stdio --tools-file examples/tools.yaml
include:
  - time.yaml
  - review.yaml
  - tests.yaml
  - logs.yaml

tools:
  - name: recent_commits
    description: The latest commits, newest first.
    command: git
    static_flags: [log, --oneline]
    read_only: true
    timeout: 30
    args:
      - name: count
        description: How many commits
        type: integer
        cli_flag: -n
        default: 10
        minimum: 1
        maximum: 200
      - name: merges
        description: Only merge commits
        type: boolean
        cli_flag: --merges
      - name: path
        description: Only commits that touch this file or folder
        cli_flag: --
        is_path: true
