# CLOTHO_TOKEN=choose-one ANTHROPIC_API_KEY=... clotho bundle serve examples/agent
apiVersion: zil/v1
kind: Agent
metadata: { name: helpdesk, version: 0.1.0, description: Answers questions about the staff handbook. }
spec:
  identity: ./identity
  skills: ./skills
  runtime:
    llm: { adapter: ./adapters/llm.yaml }
    resource_limits: { max_duration_seconds: 120 }
  tools:
    mcp_servers:
      - name: pages
        transport: stdio
        command: clotho
        args: [mcp, files, pages]
        tool_filter: [list_directory, read_file]
  env:
    - { name: ANTHROPIC_API_KEY, description: The model's key., secret: true }
