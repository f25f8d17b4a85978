# CLOTHO_TOKEN=choose-one clotho bundle serve examples/bundle
apiVersion: zil/v1
kind: Agent
metadata: { name: handbook, version: 0.1.0, description: Serves a folder of pages. }
spec:
  tools:
    mcp_servers:
      - name: pages
        transport: stdio
        command: clotho
        args: [mcp, files, "${PAGES}"]
        tool_filter: [list_directory, read_file]
  env:
    - { name: PAGES, description: The folder to serve., default: pages }
