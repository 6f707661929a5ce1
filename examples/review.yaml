# Gemini reads the diff, and only its review comes back.
tools:
  - name: review_staged
    description: A second opinion on the staged changes, with the lines that it rests on.
    command: git
    static_flags: [diff, --staged, --no-color, --no-ext-diff, --unified=20]
    read_only: true
    args:
      - name: focus
        description: What to look at most closely
        default: correctness
        max_length: 500
        ask_only: true
    ask: >
      Review this diff, with particular attention to {focus}. List only real defects, the most serious first.
      For each, quote the changed line and say what input would go wrong. If there are none, say so.
