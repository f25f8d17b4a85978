provider: anthropic
model: claude-sonnet-5
auth:
  env_var: ANTHROPIC_API_KEY
parameters:
  max_tokens: 4096
