"""GitHub's public REST API. Every call blocks, and importing a module here loads httpx."""
