"""Ollama's own protocol. Its OpenAI route silently drops most of a long prompt."""
