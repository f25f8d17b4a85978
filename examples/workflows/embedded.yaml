# For ../embed.rs, which adds the tool count_lines.
name: embedded
steps:
  - { id: list, tool: files__list_directory }
  - { id: count, tool: count_lines, arguments: { text: "{{ steps.list.content }}" }, dependsOn: [list] }
