"""The process that executes runs on another host."""
