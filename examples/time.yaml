# The smallest tools file. Try it: gembridge tools call current_time --tools-file examples/time.yaml
tools:
  - name: current_time
    description: The current date and time.
    command: date
    read_only: true
