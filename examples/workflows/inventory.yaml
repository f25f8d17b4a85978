# It needs no model:
#   clotho flow examples/workflows/inventory.yaml --mcp-config examples/quickstart.json --allow files
name: inventory
description: Says how many lines each Markdown file in this folder has.
steps:
  - id: list
    tool: files__list_directory
    onError: apologise

  - id: markdown-files
    dependsOn: [list]
    pipe: jq 'split("\n") | map(select(endswith(".md")))'

  - id: measure
    dependsOn: [markdown-files]
    loop:
      forEach: steps.markdown-files.result
      steps:
        - id: text
          tool: read
          arguments: { path: "{{ item }}" }
        - id: line
          dependsOn: [text]
          arguments: { name: "{{ item }}", text: "{{ steps.text.content }}" }
          pipe: |
            jq '"\(.name): \(.text | rtrimstr("\n") | split("\n") | length) lines"'

  - id: report
    dependsOn: [measure]
    pipe: jq 'if length == 0 then "This folder has no Markdown files." else join("\n") end'

  - id: apologise
    pipe: echo 'The folder could not be listed.'
