# For ../embed.rs, which adds the tool count_lines.
name: embedded
inputs: { folder: . }
steps:
  - { id: list, tool: files__list_directory, arguments: { path: "{{ inputs.folder }}" } }
  - { id: count, tool: count_lines, arguments: { text: "{{ steps.list.content }}" }, dependsOn: [list] }
