"""MCP clients: where each keeps its servers, and our one entry there."""
