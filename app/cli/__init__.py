"""The `dawnrun` command. Most of its commands call the running server's API.

One that needs the database or the web server imports it when it runs, since that takes a second.
"""
