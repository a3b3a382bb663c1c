"""Settings, from config.toml in the data folder and DAWNRUN_<NAME> in the environment."""

from pathlib import Path

from pydantic import BaseModel, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class ConfiguredAgent(BaseModel, extra="forbid"):
    command: list[str] = Field(min_length=1)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DAWNRUN_", env_ignore_empty=True, extra="forbid")

    home: Path
    token: SecretStr | None = None
    model: str | None = None
    model_url: str | None = None
    model_key: SecretStr | None = None
    max_parallel_runs: int = Field(4, ge=1)
    plugin_locations: list[Path] = []
    github_url: str = "https://api.github.com"
    github_token: SecretStr | None = None
    github_poll_seconds: float = Field(60, gt=0)
    database_url: SecretStr | None = None
    agents: dict[str, ConfiguredAgent] = {}
