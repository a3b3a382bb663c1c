"""Recognises, by their names, the files that tools write: caches, installed dependencies and build output."""

import fnmatch
import re
from enum import Enum
from functools import lru_cache


class Artifact(Enum):
    """The value lists names of files or folders, at any depth, as in .gitignore."""

    # Deleting one costs only time.
    CACHE = (
        "__pycache__ *.pyc .pytest_cache .mypy_cache .ruff_cache .hypothesis .coverage .coverage.* "
        ".eslintcache .stylelintcache .nyc_output .parcel-cache .turbo .vite .vite-temp *.tsbuildinfo "
        ".gradle .kotlin .sass-cache .DS_Store"
    )
    DEPENDENCY = "node_modules .venv .tox .nox .eggs *.egg-info .pnpm-store __pypackages__"
    # People use some of these names for source too, so they count only for files that git does not record.
    BUILD = (
        "build dist target out obj _build .build cmake-build-* CMakeFiles coverage htmlcov coverage.xml "
        "coverage.out lcov.info junit.xml test-results playwright-report .next .nuxt .svelte-kit .cache "
        "venv .yarn .pnp.* .bundle .terraform Cargo.lock package-lock.json yarn.lock pnpm-lock.yaml "
        "bun.lock uv.lock poetry.lock *.o *.a *.so *.dylib *.class *.jar *.test"
    )

    @property
    def names(self) -> list[str]:
        return self.value.split()


_PATTERNS = {kind: re.compile("|".join(map(fnmatch.translate, kind.names))) for kind in Artifact}


def artifact_of(path: str) -> Artifact | None:
    """A cache counts as one wherever it is. Otherwise the outermost folder decides."""
    kinds = [kind for name in path.split("/") if (kind := _kind_of(name))]
    if Artifact.CACHE in kinds or "node_modules/.cache/" in path:
        return Artifact.CACHE
    return kinds[0] if kinds else None


def is_built_from_source(path: str) -> bool:
    """Returns whether an edit may outdate what setup made, unlike a version from git or husky's hooks."""
    is_installed = artifact_of(path) in (Artifact.CACHE, Artifact.DEPENDENCY)
    return not (is_installed or re.search(r"(^|/)(_*version_*\.py$|\.husky/_)", path))


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> Artifact | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(name)), None)
