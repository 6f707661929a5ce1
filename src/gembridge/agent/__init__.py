"""The Gemini CLI as a sub-agent."""
