hard_blocks:
  - description: Give no legal advice.
denied_topics: [salary of]
# clotho has no such checks, and warns unless they are off.
detection: { prompt_injection: false, pii_output: false }
