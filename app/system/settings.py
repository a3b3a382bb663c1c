"""Settings, from config.toml in the data folder and DAWNRUN_<NAME> in the environment."""

import json
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import BaseModel, Field, HttpUrl, SecretStr, ValidationError, field_validator, model_validator

from app.core.fields import WholeNumber, first_error
from app.core.problems import Invalid
from app.system.data_folder import DataFolder, write_private

PREFIX = "DAWNRUN_"


class ConfiguredAgent(BaseModel, extra="forbid"):
    command: list[str] = Field(min_length=1)
    # What it needs in the strict sandbox: patterns for its variables, and its model's hosts.
    variables: list[str] = []
    hosts: list[str] = []


class Settings(BaseModel, extra="forbid", str_strip_whitespace=True):
    home: Path
    token: SecretStr | None = Field(None, min_length=1)
    model: str | None = None
    model_url: str | None = None
    model_key: SecretStr | None = None
    max_parallel_runs: WholeNumber = Field(4, ge=1)
    worktree_root: Path | None = None
    plugin_locations: list[Path] = []
    public_url: str | None = None
    github_url: str = "https://api.github.com"
    github_token: SecretStr | None = None
    github_poll_seconds: float = Field(60, gt=0, le=86_400)
    database_url: SecretStr | None = None
    agents: dict[str, ConfiguredAgent] = {}

    @model_validator(mode="before")
    @classmethod
    def _variables_first(cls, given: dict[str, Any]) -> dict[str, Any]:
        variables = {name: value for name in cls.model_fields if (value := _variable(name))}
        if "agents" in variables:
            try:
                variables["agents"] = given.get("agents", {}) | json.loads(variables["agents"])
            except (ValueError, TypeError) as error:
                raise Invalid(f"{PREFIX}AGENTS cannot be read: {error}. Write its value as JSON.") from None
        return given | variables

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @field_validator("worktree_root")
    @classmethod
    def _full_path(cls, folder: Path | None) -> Path | None:
        if folder and not str(folder).startswith(("/", "~/")):
            raise ValueError("Give a full path, which starts with / or ~/.")
        return folder and folder.expanduser().resolve()

    @field_validator("plugin_locations", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.startswith("[") else list(filter(None, value.split(os.pathsep)))

    @field_validator("model_url", "github_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url and not url.lower().startswith(("http://", "https://")):
            raise ValueError("Give an address that starts with http:// or https://.")
        return url and url.rstrip("/")

    @field_validator("public_url")
    @classmethod
    def _origin(cls, url: str | None) -> str | None:
        """Spells the address as a browser does in `Origin` and `Host`."""
        if not url:
            return None
        try:
            parsed = HttpUrl(url)
        except ValidationError:
            raise ValueError("Give an address such as https://dawnrun.example.com.") from None
        if parsed.path != "/" or parsed.query or parsed.fragment or parsed.username or parsed.password:
            raise ValueError("Give only the scheme, the host and any port. Dawnrun cannot work under a path.")
        return str(parsed).rstrip("/?#")

    @property
    def folder(self) -> DataFolder:
        return DataFolder(self.home)

    @property
    def worktrees(self) -> Path:
        """Where new worktrees go. Many projects' tests fail under a dot folder or a name with a space."""
        if self.worktree_root:
            return self.worktree_root
        is_default = self.home == platformdirs.user_data_path("dawnrun").resolve()
        return (Path.home() / "dawnrun-worktrees" if is_default else self.home / "worktrees").resolve()

    def access_token(self) -> str:
        return self.token.get_secret_value() if self.token else self.folder.token()

    def secret_values(self) -> set[str]:
        secrets = (self.model_key, self.github_token, self.database_url)
        return {self.access_token(), *(secret.get_secret_value() for secret in secrets if secret)}


def load_settings(home: Path | None = None) -> Settings:
    home = home or Path(_variable("home") or platformdirs.user_data_path("dawnrun")).expanduser()
    return _checked(home, _config_text(home))


def save_settings(home: Path, changes: Mapping[str, str | None]) -> Settings:
    """Sets or removes keys in config.toml, keeping its comments."""
    import tomlkit

    load_settings(home)
    document = tomlkit.parse(_config_text(home))
    for key, value in changes.items():
        if value:
            document[key] = value
        else:
            document.pop(key, None)
    settings = _checked(home, document.as_string(), just_typed=changes)
    write_private(settings.folder.config, document.as_string())
    return settings


def set_by_environment(name: str) -> bool:
    return bool(_variable(name))


def _variable(name: str) -> str | None:
    return next((value for key, value in os.environ.items() if key.upper() == PREFIX + name.upper()), None)


def without_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Removes the DAWNRUN_ variables, so that a child process does not get Dawnrun's token or keys."""
    return {name: value for name, value in environment.items() if not name.upper().startswith(PREFIX)}


def _config_text(home: Path) -> str:
    path = DataFolder(home).config
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}. Check its owner and permissions.") from None


def _by_name(path: Path, written: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for key, value in written.items():
        if (name := key.lower()) == "home":
            raise Invalid(f"{path} cannot move the data folder. Remove `home`, and set {PREFIX}HOME instead.")
        if name not in Settings.model_fields:
            raise Invalid(
                f"`{key}` in {path} is not a setting. Remove it, or check its spelling.", field=name
            )
        if name in found:
            raise Invalid(f"The setting `{name}` is in {path} twice. Remove one.", field=name)
        found[name] = value
    return found


def _checked(home: Path, config: str, *, just_typed: Collection[str] = ()) -> Settings:
    """Reads the settings. An error names its file or variable, unless the user has just typed it."""
    path = DataFolder(home).config
    try:
        return Settings(**_by_name(path, tomllib.loads(config)), home=home)
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f'{path} is not valid TOML: {error}. Write settings as name = "value".') from None
    except ValidationError as error:
        mistake = first_error(error)
        name = (mistake.field or "").partition(".")[0]
        if name in just_typed and not set_by_environment(name):
            raise mistake from None
        source = f"{PREFIX}{name.upper()}" if set_by_environment(name) else path
        raise Invalid(f"The setting `{mistake.field}` in {source} is wrong. {mistake}", field=name) from None
