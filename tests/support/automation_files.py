"""Writes `.dawnrun.md` files for tests."""

import yaml


def write_automation(folder, stem, prompt="echo done", **fields):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{stem}.dawnrun.md"
    file.write_text(f"---\n{yaml.safe_dump({'agent': 'script'} | fields, sort_keys=False)}---\n\n{prompt}\n")
    return file
