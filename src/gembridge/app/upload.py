"""Give a caller that shares no disk with us a ticket for one upload, and check the ticket when it is used."""

import math
import secrets
from urllib.parse import quote, urlsplit

from gembridge.errors import JsonObject, UsageError
from gembridge.intake.arguments import TicketRequest
from gembridge.intake.private import refuse_private_upload
from gembridge.intake.tickets import Ticket, UploadAddress, is_loopback
from gembridge.intake.uploads import INBOX, NEW_TICKET, already_uploaded, check_room, inbox_path, not_found, sweep_inbox
from gembridge.screening import scrub
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.printable import printable
from gembridge.store import tokens, uploads
from gembridge.store.database import Transaction


async def issue_ticket(services: Services, given: TicketRequest, address: UploadAddress) -> JsonObject:
    settings = services.settings
    if settings.database_url:
        refuse_private_upload(settings, given.filename)
    ticket = await _reserve(services, given)
    return {
        "upload_id": ticket.id,
        "upload_url": ticket.url(settings, address.base_url),
        "expires_in_s": round(settings.config.serve.ticket_seconds),
        "oversize": ticket.size > settings.config.serve.max_body_mb * MIB,
        "instructions": "Run: curl -sS --fail-with-body -T FILE 'UPLOAD_URL' (no token needed). "
        "Then call analyze_file with upload_id.",
        **(_by_scp(settings, ticket, address.scp_target, address.base_url) if address.scp_target else {}),
    }


async def _reserve(services: Services, given: TicketRequest) -> Ticket:
    config, size = services.settings.config, given.size_bytes
    _check_allowed(services.settings, size, allow_oversize=given.override_size_limit)
    # The end of a name holds its type.
    label = scrub(printable(given.filename.strip()[-1000:]), services.settings.secrets)

    def add(tx: Transaction) -> Ticket:
        check_room(tx, services.settings, size)
        ticket = Ticket(secrets.token_hex(16), math.ceil(tx.now + config.serve.ticket_seconds), size)
        uploads.add(tx, ticket.id, label, size, expires_at=ticket.expires_at)
        return ticket

    await services.prune_if_due()
    await sweep_inbox(services)
    return await services.store.write(add)


async def check_open(services: Services, ticket: Ticket) -> str:
    """Returns whose it is."""
    now, found = await services.store.read(lambda tx: (tx.now, uploads.find(tx, [ticket.id]).get(ticket.id)))
    is_revoked = await services.store.read(tokens.is_revoked, found.person) if found else False
    if is_revoked:
        raise not_found(ticket.id)
    if found and found.digest:
        raise already_uploaded(ticket.id)
    if now > ticket.expires_at:
        raise UsageError("ticket_expired", "This ticket has expired.", NEW_TICKET, expired_at=ticket.expires_at)
    if found is None:
        raise not_found(ticket.id)
    return found.person


def _check_allowed(settings: Settings, size: int, *, allow_oversize: bool) -> None:
    if size <= 0:
        raise UsageError("bad_size", "`size_bytes` must be above 0.", "Give the file's exact size, from `wc -c`.")
    most, usual = settings.config.input.document_bytes, int(settings.config.serve.max_body_mb * MIB)
    if size > (room := int(settings.config.retention.blob_mb * MIB)) < most:
        limit, fix = room, "Split the file, or ask the operator to raise `retention.blob_mb`."
    elif size > most:
        limit, fix = most, f"Split the file, or ask the operator to raise {settings.config.input.document_setting}."
    elif size > usual and not allow_oversize:
        limit, fix = usual, "If all of it is needed, ask again with override_size_limit: true."
    else:
        return
    raise UsageError("file_too_large", f"The file is over {limit / MIB:.4g} MiB.", fix, bytes=size, max_bytes=limit)


def _by_scp(settings: Settings, ticket: Ticket, target: str, base: str) -> JsonObject:
    settings.make_home(INBOX)
    path, port = inbox_path(settings, ticket.id).as_posix(), urlsplit(base).port
    tunnel = f" From another machine, upload_url needs a tunnel: ssh -N -L {port}:127.0.0.1:{port} HOST."
    return {
        "scp_path": f"{target}/{quote(path)}" if target.startswith("scp://") else f"{target}:{path}",
        "instructions_scp": "Or run: scp FILE 'SCP_PATH'." + (tunnel if is_loopback(base) else ""),
    }
