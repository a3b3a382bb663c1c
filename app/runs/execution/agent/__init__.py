"""Takes an agent's turns, and gives it its launch options, plugins and tools."""
