"""Access tokens for Vertex AI. The SDK is handed a ready one, so that it never looks for credentials itself."""

import warnings
from functools import partial
from typing import Any

import anyio
import google.auth
from google.auth import exceptions

from gembridge.models.failures import Failure, FailureKind
from gembridge.settings import Settings
from gembridge.settings.vertex import VertexConfig

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_REFRESH_SECONDS = 20

# It warns of files from strangers. This one is the user's own, of whatever type.
warnings.filterwarnings("ignore", message="The load_credentials_from_file method is deprecated")


class AccessTokens:
    def __init__(self, settings: Settings, vertex: VertexConfig) -> None:
        self._file = vertex.credentials_file or settings.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
        self._proxy = settings.proxies.for_url("https://oauth2.googleapis.com")
        self._credentials: Any = None
        self._refreshing = anyio.Lock()

    async def current(self) -> tuple[str, str | None]:
        """A token, and the project that the credentials name for quota."""
        async with self._refreshing:
            credentials = self._credentials
            if not (credentials and credentials.valid):
                credentials = self._credentials = await anyio.to_thread.run_sync(self._load, abandon_on_cancel=True)
            return credentials.token, credentials.quota_project_id

    def forget(self) -> None:
        self._credentials = None

    def _load(self) -> Any:
        """The file is read again each time, so that a running server notices a new login."""
        from google.auth.transport.requests import Request

        auth: Any = google.auth
        request: Any = Request()
        request.session.proxies |= {"https": self._proxy} if self._proxy else {}
        try:
            if self._file:
                credentials, _ = auth.load_credentials_from_file(str(self._file), scopes=_SCOPES, request=request)
            else:
                credentials, _ = auth.default(scopes=_SCOPES, request=request)
            credentials.refresh(partial(request, timeout=_REFRESH_SECONDS))
        except exceptions.TransportError as error:
            raise Failure(FailureKind.UNREACHABLE, f"Cannot get a token for Vertex AI: {error}") from None
        except exceptions.RefreshError as error:
            kind = FailureKind.UNREACHABLE if error.retryable else FailureKind.BAD_KEY
            raise Failure(kind, f"The credentials have expired or were refused: {error.args[0]}") from None
        except (exceptions.GoogleAuthError, OSError, ValueError, TypeError, AttributeError):
            # The library's own message may quote the file.
            found = f"{self._file} is missing, or holds no" if self._file else "There are no application default"
            raise Failure(FailureKind.BAD_KEY, f"{found} credentials.") from None
        return credentials
