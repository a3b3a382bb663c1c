"""GitHub's public REST API. Every call blocks, and importing a module here loads httpx.

with connect(settings) as github:
    automations.list_in(github, "owner/name")
"""
