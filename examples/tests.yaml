# The test log never enters the agent's context, however long it is and whatever pytest exits with.
tools:
  - name: explain_failing_tests
    description: Run pytest, and explain each distinct cause of failure.
    command: pytest
    static_flags: [--color=no, --tb=long]
    timeout: 1800
    args:
      - name: keyword
        description: Run only the tests whose names match this expression
        cli_flag: -k
        is_path: false
    ask: >
      Group the failures in this test run by their root cause. For each cause, quote the error, name the tests
      that it breaks, and say where the fix most likely belongs. If everything passed, say so in one line.
