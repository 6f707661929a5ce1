"""What to do about a failure at Vertex AI."""

from gembridge.models.failures import Failure, FailureKind
from gembridge.routing.policy import POLICIES, RequestFailed

_NETWORK_FIX = "Check the network, HTTPS_PROXY and `vertex` in config.yaml, then ask again."
_FIXES = {
    FailureKind.BAD_KEY: "Run `gcloud auth application-default login`, or correct `vertex.credentials_file`, "
    "or the express key in the variable that `vertex.api_key_env` names.",
    FailureKind.PROJECT_DENIED: "Check `vertex.project`: it needs billing and the Vertex AI API enabled, "
    "and your account needs the role Vertex AI User.",
    FailureKind.BILLING: "Check the project's billing account in the Google Cloud console.",
    FailureKind.THROTTLED: "Vertex AI's shared capacity is full. Ask again later, or try another `vertex.location`.",
    FailureKind.UNREACHABLE: _NETWORK_FIX,
    FailureKind.DROPPED: _NETWORK_FIX,
}


def failed_at_vertex(failure: Failure, shown: str) -> RequestFailed:
    """Credentials are never set aside, since a new login mends them at once."""
    fix, ends_job = _FIXES.get(failure.kind, ""), bool(POLICIES[failure.kind].seconds)
    return RequestFailed(failure.kind, f"{shown}: {failure.message}", fix=fix, ends_job=ends_job, provider="Vertex AI")
