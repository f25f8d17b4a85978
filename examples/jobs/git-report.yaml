# The workflow of nightly.yaml. It can be run by itself too:
#   clotho flow examples/jobs/git-report.yaml --input repo=$PWD --allow git
name: git-report
description: Lists a repository's latest commits, and what is not committed.
inputs:
  repo: { type: string, description: The repository's path. }
  since: { default: 24 hours ago }
steps:
  - id: log
    tool: git__git_log
    arguments: { repo_path: "{{ inputs.repo }}", start_timestamp: "{{ inputs.since }}", max_count: 100 }

  - id: status
    tool: git__git_status
    arguments: { repo_path: "{{ inputs.repo }}" }

  - id: report
    dependsOn: [log, status]
    arguments: { date: "{{ run.date }}", log: "{{ steps.log.content }}", status: "{{ steps.status.content }}" }
    pipe: |
      jq '"# Report of \(.date)\n\n\(.log)\n\n\(.status)"'
