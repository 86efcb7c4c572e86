"""The server's settings."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from wavewatch.diagnosis.collectives import COLLECTIVES
from wavewatch.diagnosis.timings import Timings


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    data: Path
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    public_url: str = "http://127.0.0.1:8470"
    webhook: tuple[SecretStr, ...] = ()
    webhook_secret: SecretStr | None = None
    collectives: tuple[str, ...] = COLLECTIVES
    rules: Path | None = None
    timings: Timings = Timings()
    keep_metrics_days: float = Field(7, gt=0)

    @field_validator("webhook")
    @classmethod
    def _http_only(cls, urls: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if not all(url.get_secret_value().startswith(("http://", "https://")) for url in urls):
            raise ValueError("a webhook's address starts with http:// or https://")
        return urls
