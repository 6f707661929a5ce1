"""What `gembridge --help` says after the commands. A line holding only \\b keeps a paragraph's layout."""

VARIABLES = {
    "GEMINI_API_KEY": "A key. Also GEMINI_API_KEYS (with commas) and GEMINI_API_KEY_1 to _10.",
    "GEMINI_MCP_KEYS_FILE": "A file of keys, used instead of those.",
    "GEMBRIDGE_HOME": "Where config.yaml, .env, state.db and logs/ are kept.",
    "GOOGLE_GEMINI_BASE_URL": "Another address for the Gemini API.",
    "HTTPS_PROXY": "A proxy, http or socks5. Also HTTP_PROXY, ALL_PROXY and NO_PROXY.",
    "GEMBRIDGE_LOCAL_PORTS": "Where to look for a local model with no key; 11434,8080. Or none.",
    "GEMBRIDGE_LANG": "The language of notices: en or zh.",
    "GEMBRIDGE_LOG_LEVEL": "debug, info, warning or error.",
    "GEMINI_BIN": "The Gemini CLI's program; gemini by default.",
    "GEMINI_DEFAULT_TIMEOUT": "Seconds for the gemini tool, 1 to 3600; 600 by default.",
    "GEMINI_FORCE_MODEL": "The gemini tool's model when a call names none.",
    "GEMINI_VISION_MODEL": "The vision tools' model; the chain by default.",
    "GEMINI_VISION_MAX_IMAGE_MB": "The largest image, in MiB; 10.",
    "GEMINI_VISION_REQUEST_TIMEOUT_MS": "For fetching a URL; 20000.",
    "GEMINI_VISION_GEMINI_TIMEOUT_MS": "A deadline for Gemini's answer about it; none by default.",
    "GEMINI_VISION_ALLOW_URL": "false refuses URLs, in every tool.",
    "GEMINI_VISION_ALLOW_LOCAL_FILE": "false refuses images by path.",
    "GEMINI_VISION_BLOCK_LOCAL_URLS": "false allows URLs on private addresses.",
    "GAMECODE_TOOLS_FILE": "Your own tools, in YAML.",
    "GEMINI_MCP_BACKEND": "auto, direct or router.",
    "GEMINI_MCP_TOKEN": "Your token for a shared gateway; on the gateway, its owner's.",
    "GEMBRIDGE_SERVER_URL": "A shared gateway to forward to.",
    "GEMBRIDGE_DATABASE_URL": "Postgres, for several machines.",
}
_VARIABLE_LINES = "\n".join(f"  {name:<33} {meaning}" for name, meaning in VARIABLES.items())

EPILOG = f"""\b
First steps:
  gembridge setup                       save a key, and add gembridge to your clients
  gembridge digest .                    see what a folder holds; needs no key
  gembridge investigate "Where...?" .   ask a question, in one to three requests
  gembridge doctor                      find what is wrong

\b
A client's entry (`gembridge setup` writes one that needs no PATH):
  {{"mcpServers": {{"gemini": {{"command": "gembridge", "args": ["stdio"]}}}}}}
  claude mcp add --scope user gemini -- gembridge stdio

\b
Tools, and what they return:
  lookup                        find or count in files, with no Gemini    {{report, result, meta}}
  investigate                   answer a question from what matters       {{report, result, meta}}
  analyze_files, analyze_file   read every line of files, folders or URLs {{report, result, meta}}
  analyze_large                 ask about long text                       {{report, result, meta}}
  gemini_generate               one prompt, or a conversation             {{report, result, meta}}
  analyze_image_with_gemini     ask about an image                        {{report, result, meta}}
  analyze_images_batch          compare images                            {{report, result, meta}}
  analyze_result                wait for a job, cancel it, or read on     its result, or a page
  file_upload_ticket            send a file from another machine          {{upload_id, upload_url}}
  quota_status, router_logs     what is left, and what was sent           {{rows}}, {{calls}}
  gemini                        a task for the Gemini CLI                 {{success, SESSION_ID, agent_messages}}
  and those in your tools.yaml. A slow call returns {{status: "running", request_id}}, one that needs
  consent {{status: "needs_confirmation", notice, plan}}, and a failure {{error, message, fix}}.
  gemini takes PROMPT, and may take SESSION_ID, cwd, approval, sandbox, model, timeout_secs,
  wait_seconds and return_all_messages. It fails with {{success: false, error, code, fix}}.

\b
GEMINI.md:
  The gemini tool gives the Gemini CLI the GEMINI.md of the folder it works in. To the other
  tools it is a file like any other.

\b
Safety:
  - An agent is told to ask you before it sends a file; `consent: human` enforces that.
  - It can send documents only from the project or from `roots`, and images from anywhere.
  - Credential files are withheld, and secrets are masked. URLs on private addresses are refused.
  - The Gemini CLI may do no more than `agent.approval` allows: by default edit files, and run no command.
  - A tools.yaml in a project is loaded only after `gembridge tools trust`. No shell reads its arguments.
  - On a free key, Google may use what is sent to train its models, and people there may read it.
  - Google's terms forbid getting round its limits: extra keys are for failover, or for free plus paid.

\b
Variables (the environment outranks .env in the home; empty means unset):
{_VARIABLE_LINES}

Exit status: 0 done, 1 failed, 2 usage or configuration, 3 an answer that is not clean.
"""
