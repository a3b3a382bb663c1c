"""The steps of a turn, which `runs.pipeline` takes in order."""
