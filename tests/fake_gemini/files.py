"""The Files API: resumable uploads, each tied to the project that made it."""

import base64
import hashlib
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from .errors import ApiError
from .transport import Response


@dataclass
class File:
    id: str
    project: str
    mime: str
    size: int
    data: bytearray = field(default_factory=bytearray)
    state: str = "UPLOADING"


class Files:
    def __init__(self, url):
        self._url = url
        self._files = {}

    def start(self, project, headers):
        if headers.get("X-Goog-Upload-Protocol") != "resumable" or headers.get("X-Goog-Upload-Command") != "start":
            raise ApiError(400, "Only resumable uploads are served.")
        mime, size = (headers.get(f"X-Goog-Upload-Header-Content-{name}") for name in ("Type", "Length"))
        if not (mime and size):
            raise ApiError(400, "An upload needs its content type and length.")
        file = File(uuid.uuid4().hex[:12], project, mime, int(size))
        self._files[file.id] = file
        return Response(200, {}, {"x-goog-upload-url": f"{self._url}/upload/v1beta/files?upload_id={file.id}"})

    def receive(self, upload_id, request):
        file = self._files.get(upload_id)
        if file is None or file.state != "UPLOADING":
            raise ApiError(404, "No such upload.")
        if int(request.headers.get("X-Goog-Upload-Offset", -1)) != len(file.data):
            raise ApiError(400, f"The upload is at offset {len(file.data)}.")
        file.data += request.content
        if "finalize" not in request.headers.get("X-Goog-Upload-Command", ""):
            return Response(200, {}, {"x-goog-upload-status": "active"})
        if len(file.data) != file.size:
            raise ApiError(400, f"The upload has {len(file.data)} bytes, not the {file.size} declared.")
        file.state = "PROCESSING" if file.mime.startswith("video/") else "ACTIVE"
        return Response(200, {"file": self._describe(file)}, {"x-goog-upload-status": "final"})

    def poll(self, project, name):
        file = self._find(project, name)
        file.state = "ACTIVE"
        return Response(200, self._describe(file))

    def delete(self, project, name):
        del self._files[self._find(project, name).id]
        return Response(200, {})

    def open(self, project, uri):
        if "youtube.com/" in uri or "youtu.be/" in uri:
            return "video/*", b""
        file = self._find(project, uri)
        if file.state != "ACTIVE":
            message = f"The File {file.id} is not in an ACTIVE state and usage is not allowed."
            raise ApiError(400, message, status="FAILED_PRECONDITION")
        return file.mime, bytes(file.data)

    def expire(self):
        self._files.clear()

    def _find(self, project, name):
        file_id = name.rpartition("/")[2]
        file = self._files.get(file_id)
        if file is None or file.project != project or file.state == "UPLOADING":
            raise ApiError(403, f"You do not have permission to access the File {file_id} or it may not exist.")
        return file

    def _describe(self, file):
        return {
            "name": f"files/{file.id}",
            "uri": f"{self._url}/v1beta/files/{file.id}",
            "mimeType": file.mime,
            "sizeBytes": str(file.size),
            "state": file.state,
            "expirationTime": f"{datetime.now(UTC) + timedelta(hours=48):%Y-%m-%dT%H:%M:%SZ}",
            "sha256Hash": base64.b64encode(hashlib.sha256(file.data).hexdigest().encode()).decode(),
        }
