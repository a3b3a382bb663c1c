"""One registry on loopback for npm, Python, Cargo and Go, whose small packages each hold a word."""

import base64
import hashlib
import io
import json
import re
import tarfile
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer

GO_MODULES = "example.test"


@dataclass(frozen=True, eq=False)
class Release:
    name: str
    version: str
    word: str
    at: datetime
    # More of its package.json.
    npm: dict = field(default_factory=dict)

    @property
    def time(self):
        return f"{self.at:%Y-%m-%dT%H:%M:%S}.000Z"

    @property
    def package(self):
        return {"name": self.name, "version": self.version} | self.npm

    @property
    def metadata(self):
        return f"Metadata-Version: 2.1\nName: {self.name}\nVersion: {self.version}\n"

    @property
    def go_mod(self):
        return f"module {GO_MODULES}/{self.name}\n\ngo 1.20\n"

    @cache  # noqa: B019
    def archive(self, kind):
        name, version, word = self.name, self.version, self.word
        if kind == "tgz":
            files = {"package.json": json.dumps(self.package), "index.js": f"exports.word = '{word}';\n"}
            return _tar({f"package/{path}": text for path, text in files.items()})
        if kind == "crate":
            manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n'
            files = {"Cargo.toml": manifest, "src/lib.rs": f'pub const WORD: &str = "{word}";\n'}
            return _tar({f"{name}-{version}/{path}": text for path, text in files.items()})
        if kind == "zip":
            files = {"go.mod": self.go_mod, "word.go": f'package {name}\n\nconst Word = "{word}"\n'}
            return _zip({f"{GO_MODULES}/{name}@v{version}/{path}": text for path, text in files.items()})
        info = f"{name}-{version}.dist-info"
        files = {
            f"{name}.py": f"word = '{word}'\n",
            f"{info}/METADATA": self.metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        return _zip(files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])})


class Registry(LoopbackServer):
    def __init__(self, now=None):
        super().__init__(_Handler)
        self.url, self.now = f"http://{self.host}", now or datetime.now(UTC)
        self.releases, self.tells_times = {}, True

    def publish(self, name, version, word="good", *, days_ago=1000, **npm):
        at = self.now - timedelta(days=days_ago)
        self.releases.setdefault(name, {})[version] = Release(name, version, word, at, npm)

    @property
    def variables(self):
        """With these, no package manager asks another host."""
        return {
            "npm_config_registry": f"{self.url}/npm/",
            "npm_config_update_notifier": "false",
            "npm_config_audit": "false",
            "YARN_NPM_REGISTRY_SERVER": f"{self.url}/npm",
            "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
            "YARN_ENABLE_TELEMETRY": "0",
            "PIP_INDEX_URL": f"{self.url}/simple/",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_DEFAULT_INDEX": f"{self.url}/simple/",
            "UV_PYTHON_DOWNLOADS": "never",
            "CARGO_REGISTRIES_LOCAL_INDEX": f"sparse+{self.url}/cargo/",
            "GOPROXY": f"{self.url}/go",
            "GOSUMDB": "off",
            "GOTOOLCHAIN": "local",
            "GOFLAGS": "-modcacherw",
        }

    def answer(self, path):
        if found := re.fullmatch(r"/(?:npm/\w+/-|files)/(\w+)-([\d.]+)(?:-py3-none-any)?\.(\w+)", path):
            return self.releases[found[1]][found[2]].archive(found[3])
        if found := re.fullmatch(rf"/go/{GO_MODULES}/(\w+)/@v/v([\d.]+)\.(\w+)", path):
            release = self.releases[found[1]][found[2]]
            info = json.dumps({"Version": f"v{release.version}", "Time": release.time})
            return {"info": info, "mod": release.go_mod}.get(found[3]) or release.archive("zip")
        if found := re.fullmatch(rf"/go/{GO_MODULES}/(\w+)/@v/list", path):
            return "".join(f"v{version}\n" for version in self.releases[found[1]] if version < "2")
        if path == "/cargo/config.json":
            return json.dumps({"dl": f"{self.url}/files/{{crate}}-{{version}}.crate"})
        kind, *_, name = path.strip("/").split("/")
        listing = {"npm": self._npm, "simple": self._simple, "cargo": self._cargo}[kind]
        return listing(name, list(self.releases[name].values()))

    def _npm(self, name, releases):
        def dist(each):
            digest = base64.b64encode(hashlib.sha512(each.archive("tgz")).digest()).decode()
            tarball = f"{self.url}/npm/{name}/-/{name}-{each.version}.tgz"
            return {"tarball": tarball, "integrity": f"sha512-{digest}"}

        return json.dumps(
            {
                "name": name,
                "dist-tags": {"latest": releases[-1].version},
                "versions": {each.version: each.package | {"dist": dist(each)} for each in releases},
                "time": {each.version: each.time for each in releases},
            }
        )

    def _simple(self, name, releases):
        files = [
            {
                "filename": (wheel := f"{name}-{each.version}-py3-none-any.whl"),
                "url": f"{self.url}/files/{wheel}",
                "hashes": {"sha256": hashlib.sha256(each.archive("whl")).hexdigest()},
                **({"upload-time": each.time} if self.tells_times else {}),
            }
            for each in releases
        ]
        return json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": files})

    def _cargo(self, name, releases):
        facts = {"name": name, "deps": [], "features": {}, "yanked": False}
        sums = {each.version: hashlib.sha256(each.archive("crate")).hexdigest() for each in releases}
        return "\n".join(json.dumps(facts | {"vers": version, "cksum": sums[version]}) for version in sums)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            status, body = 200, self.server.answer(self.path)
        except (KeyError, ValueError):
            status, body = 404, "{}"
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        is_simple = self.path.startswith("/simple")
        self.send_header("Content-Type", f"application/{'vnd.pypi.simple.v1+' * is_simple}json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def _tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(name)).size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def _zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()
