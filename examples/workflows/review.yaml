# A writer revises a draft until an editor accepts it:
#   clotho flow examples/workflows/review.yaml --input sentences=5 --allow write
name: review
inputs:
  sentences: { type: integer, default: 3, description: How long the text is }
  path: { default: summary.md, description: Where it is saved }
agents:
  writer:
    description: Writes plainly.
    tools: [read, glob]
  editor:
    description: Accepts a text only when a newcomer would follow it.
    tools: []
    resultSchema:
      type: object
      properties: { done: { type: boolean }, reason: { type: string } }
      required: [done]
steps:
  - id: draft
    agent: writer
    instructions: Say in {{ inputs.sentences }} sentences what the project in this folder does.
    loop: { maxIterations: 3, untilAgent: editor }

  - id: save
    dependsOn: [draft]
    tool: write
    arguments: { path: "{{ inputs.path }}", content: "{{ steps.draft.content }}" }
