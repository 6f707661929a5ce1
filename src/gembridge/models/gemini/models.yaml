# What gembridge assumes about each model. `models` and `limits` in config.yaml override it, and a 429 corrects it.
# Limits are per project. Google publishes none per model, so these come from users' reports.

# For every id that is not listed, and for whatever a listed one leaves out.
default:
  window: 1048576
  max_output: 65536
  continues: false
  thinking_levels: [low, medium, high]
  free: {rpm: 5, tpm: 250000, rpd: 20}
  paid: {rpm: 150, tpm: 1000000, rpd: 10000}

models:
  gemini-helium: {continues: true, thinking_levels: [minimal, low, medium, high, xhigh]}
  gemini-4-hydrogen: {continues: true, thinking_levels: [low, medium, high, xhigh]}
  gemini-3.8-flash: {}
  gemini-3.6-flash: &thinks_minimally {thinking_levels: [minimal, low, medium, high]}
  gemini-3-flash-preview: *thinks_minimally
  gemini-3.5-flash-lite: &lite
    <<: *thinks_minimally
    free: {rpm: 15, tpm: 250000, rpd: 500}
  gemini-3.1-flash-lite: *lite
  # Paid only. They keep the default free limits, so that a paid key works unconfigured and a free one is told once.
  gemini-4-neon: {continues: true, thinking_levels: [low, medium, high, xhigh]}
  gemini-4-carbon: {continues: true}
  gemini-3.1-pro-preview: {}
  gemma-4-31b-it: &gemma
    window: 262144
    max_output: 32768
    thinking_levels: [minimal, high]
    free: {rpm: 30, tpm: 16000, rpd: 14400}
    paid: {rpm: 30, tpm: 16000, rpd: 14400}
  gemma-4-26b-a4b-it: *gemma

# Google serves these ids with another model, from that model's quota.
redirects:
  gemini-3.7-flash: gemini-3.8-flash
  gemini-3.5-flash: gemini-3.6-flash
  gemini-2.5-pro: gemini-3.8-flash
  gemini-2.5-flash: gemini-3.5-flash-lite
  gemini-flash-latest: gemini-3.8-flash
  gemini-flash-lite-latest: gemini-3.5-flash-lite
  gemini-pro-latest: gemini-3.1-pro-preview

# The Gemini CLI's short names, which the API does not know.
aliases:
  flash: gemini-3.8-flash
  flash-lite: gemini-3.5-flash-lite
  pro: gemini-3.1-pro-preview
