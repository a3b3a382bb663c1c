"""What a run's processes inherit of the server's environment."""

import os

from app.core.permissions.actions import Permission
from app.system.sandbox import tool_caches
from app.system.sandbox.sandbox import sandbox_status
from app.system.sandbox.variables import allowed_variables
from app.system.settings import without_settings


def inherited(permission: Permission, *, strict: bool) -> dict[str, str]:
    environment = without_settings(os.environ)
    if strict:
        return allowed_variables(environment) | {"PATH": tool_caches.path_with_uv_pythons(environment)}
    if permission is not Permission.FULL and sandbox_status().enforced:
        return environment | tool_caches.redirected_state(environment)
    return environment
