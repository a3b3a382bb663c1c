from pathlib import Path

from app.automations import templates
from app.library import files


def test_each_built_in_template_imports_into_vs_code_and_states_its_limits():
    found = [each.blueprint for each in templates.packaged().values()]

    assert len(found) == len([*Path(files.__file__).with_name("built_in").glob("*.automation.md")]) > 0
    for template in found:
        assert template.description and not template.warnings
        is_a_script = templates.packaged()[template.id].settings.get("agent") == "script"
        assert is_a_script or all(part in template.prompt for part in ("## Scope", "## Output", "## Do not"))
