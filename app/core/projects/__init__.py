"""What a project's files say about how it is built and tested."""
