"""Measures gembridge against its targets, and against gemini-mcp-gateway. docs/performance.md has the methods."""
