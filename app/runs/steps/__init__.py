"""The steps of a run, in the order in which `runs.pipeline` takes them.

admission → briefing → gate → hand_over → workspace (with setup) → agent → check → publish → record → notify
"""
