# A saved question. The caller chooses the file, so it must be under a root, and the user is asked before it is sent.
tools:
  - name: triage_log
    description: Find what went wrong in a log of any size.
    args:
      - name: log
        description: A log file, a folder of them, or a glob
        required: true
      - name: level
        description: The least serious level to report
        enum: [warning, error, fatal]
        default: error
    paths: ["{log}"]
    ask: >
      List the distinct problems of level {level} or worse in this log. For each, quote its first occurrence.
      Then say which one most likely caused the others.
