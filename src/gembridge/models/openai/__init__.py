"""The OpenAI chat protocol, as llama.cpp, vLLM, LM Studio and OpenRouter speak it."""
