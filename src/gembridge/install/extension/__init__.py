"""Gemini CLI extensions around a tools file: make one, check one, pack one."""
