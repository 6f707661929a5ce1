"""MCP: tools, results and transports."""
