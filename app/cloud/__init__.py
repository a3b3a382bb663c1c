"""Work that GitHub does. GitHub holds the truth, and the database a copy for pages to read.

All but `following` load GitHub's client, so import them where they are used.
"""
