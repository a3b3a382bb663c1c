"""Turns a sandbox's rules into a profile for sandbox-exec, on macOS."""

from collections.abc import Iterable
from pathlib import Path

from app.system.sandbox.rules import Access, Rules, is_hidden, movable_parents

KEYCHAINS = "Library/Keychains"
# What programs need to look up users, log, read preferences and network settings, and verify certificates.
_SERVICES = (
    "com.apple.bsd.dirhelper",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
    "com.apple.FSEvents",
    "com.apple.logd",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.SystemConfiguration.configd",
    "com.apple.trustd",
    "com.apple.trustd.agent",
)
_KEYCHAIN_SERVICES = ("com.apple.SecurityServer", "com.apple.securityd.xpc")
# Codex does not start without its own. Other programs' preferences can hold tokens.
_PREFERENCES = ("kCFPreferencesAnyApplication", "com.openai.codex")


def seatbelt_profile(
    rules: Rules, ports: Iterable[int], *, every_port: bool = False, closed: Iterable[int] = ()
) -> str:
    """Returns the profile. macOS gives no process its own loopback, so `ports` of the machine's are open.

    With `every_port`, so are all others that are not `closed`.
    """
    others = [("allow", "*"), *(("deny", port) for port in closed)] if every_port else []
    connections = [
        f'({verdict} network-outbound (remote ip "localhost:{port}"))'
        for verdict, port in (*others, *(("allow", port) for port in ports))
    ]
    return "\n".join([*_file_rules(rules), *_service_rules(rules), *connections])


def _file_rules(rules: Rules) -> list[str]:
    lines = [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev"))',
        "(deny appleevent-send lsopen job-creation)",
        "(deny signal)",
        "(allow signal (target same-sandbox))",
    ]
    for path, access in rules.items():
        inside = f"(subpath {_quoted(path)})"
        # Metadata stays readable, or no path through a hidden folder could be resolved.
        lines.append(f"({'deny' if is_hidden(path, rules) else 'allow'} file-read-data {inside})")
        lines.append(f"({'allow' if access is Access.WRITE else 'deny'} file-write* {inside})")
        if access is Access.NONE:
            lines.append(f"(deny network-outbound (remote unix-socket {inside}))")
    # Bun opens each folder above its working folder. That shows the names in them, and nothing more.
    above = {up for path in rules if not is_hidden(path, rules) for up in path.parents}
    lines += [
        f"(allow file-read-data (literal {_quoted(up)}))" for up in sorted(above) if is_hidden(up, rules)
    ]
    # Apple's sh ignores TMPDIR for a here-document, and first asks whether this folder can be written.
    lines.append('(allow file-write-data (literal "/private/var/tmp"))')
    lines.append('(allow file-read-data file-write* (regex #"^/private/var/tmp/sh-thd-[0-9]+$"))')
    lines += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path in movable_parents(rules)]
    return lines


def _service_rules(rules: Rules) -> list[str]:
    has_keychain = any(path.match(KEYCHAINS) and not is_hidden(path, rules) for path in rules)
    services = (*_SERVICES, *(_KEYCHAIN_SERVICES if has_keychain else ()))
    writable = [f"(subpath {_quoted(path)})" for path, access in rules.items() if access is Access.WRITE]
    return [
        # This closes the resolver's socket too, so that no name is looked up.
        "(deny network*)",
        '(allow network-bind network-inbound (local ip "localhost:*"))',
        *(f"(allow network-bind network-inbound (local unix-socket {inside}))" for inside in writable),
        *(f"(allow network-outbound (remote unix-socket {inside}))" for inside in writable),
        # A link in a writable folder's place would open its target to the next command.
        *(f"(deny file-write-unlink {inside.replace('subpath', 'literal', 1)})" for inside in writable),
        # System services could read the pasteboard, or fetch an address, on the run's behalf.
        "(deny mach-lookup)",
        *(f'(allow mach-lookup (global-name "{name}"))' for name in services),
        '(allow mach-lookup (local-name "com.apple.cfprefsd.agent"))',
        "(deny user-preference-read user-preference-write)",
        *(f'(allow user-preference-read (preference-domain "{name}"))' for name in _PREFERENCES),
        # Other processes' environments hold secrets.
        "(deny process-info*)",
        "(allow process-info* (target same-sandbox))",
        '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))',
    ]


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
