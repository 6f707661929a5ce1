"""`vertex` in config.yaml. It alone moves Gemini's models to Vertex AI: no variable of Google's does."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gembridge.settings.sections import AbsolutePath, BaseUrl, ConfigSection, KeyVariable

# Its express key's name among the providers' keys. No provider can be called this.
VERTEX_KEY = "vertex:"


class VertexConfig(ConfigSection):
    project: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.:-]{0,99}$", coerce_numbers_to_str=True)] | None = None
    location: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")] = "global"
    # In place of the application default credentials.
    credentials_file: AbsolutePath | None = None
    # For an express key, in place of a project and credentials.
    api_key_env: KeyVariable | None = None
    base_url: BaseUrl | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.project) == bool(self.api_key_env):
            raise ValueError("give either `project`, or `api_key_env` for an express key")
        if self.api_key_env and (self.credentials_file or self.location != "global"):
            raise ValueError("an express key takes no `location` and no `credentials_file`")
        return self

    @property
    def url(self) -> str:
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return self.base_url or f"https://{hosts.get(self.location, f'{self.location}-aiplatform')}.googleapis.com"

    @property
    def shown(self) -> str:
        """Consent is given, and a job is planned, for this."""
        account = f"project {self.project}, {self.location}" if self.project else "express mode"
        return f"Vertex AI ({account}{f', at {self.base_url}' if self.base_url else ''})"
