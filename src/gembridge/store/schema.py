"""The tables. Times are seconds since the epoch, by the database's clock. `people` says whose a row is."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, false

from gembridge.store.text import Text

# A change to a table, or to the JSON kept in one, raises this and comes with a revision in migrations/versions.
VERSION = 7

metadata = MetaData()
_SERIAL = BigInteger().with_variant(Integer, "sqlite")

# One row, except that the next version is announced in a second row while the store is being migrated.
schema_version = Table("schema_version", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

# Proof that a write was committed, for a writer whose connection broke before it was told.
receipts = Table(
    "receipts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False, index=True),
)

calls = Table(
    "calls",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("ts", Double, nullable=False, index=True),
    Column("request_id", Text, nullable=False, index=True),
    Column("run", Text, nullable=False),
    Column("step", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key_id", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("overflow_tier", Text),
    Column("status", Text, nullable=False),
    Column("http_status", Integer),
    Column("tokens_in", BigInteger, nullable=False),
    Column("tokens_out", BigInteger),
    Column("bytes", BigInteger, nullable=False),
    Column("latency_ms", Integer),
    Column("quota_error", Text),
    Column("retry_after_s", Double),
    Column("files", Text, nullable=False),
    # When the call stops counting against the per-minute limits; 0 if it never did.
    Column("clears_at", Double, nullable=False),
    Column("person", Text, nullable=False, server_default=""),
    # What it cost, at that day's prices.
    Column("usd", Double),
    # A `spending.Billing`. Null for a free request.
    Column("billing", Text),
    Column("tokens_cached", BigInteger),
    Column("tokens_thinking", BigInteger),
    Index("ix_calls_by_person", "person", "ts"),
    Index("ix_calls_in_window", "clears_at", "project", "model", "tokens_in"),
    sqlite_autoincrement=True,
)

# Kept apart from `calls`, so that a reservation does not count a whole day's rows.
daily_use = Table(
    "daily_use",
    metadata,
    Column("day", Text, primary_key=True),
    Column("project", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("requests", Integer, nullable=False),
    Column("answering", Boolean, nullable=False),
    Column("trial_until", Double, nullable=False),
)

# An empty key, project or model stands for all of them.
holds = Table(
    "holds",
    metadata,
    Column("key_id", Text, primary_key=True),
    Column("project", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("until", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("limits_signature", Text, nullable=False),
)

learned_limits = Table(
    "learned_limits",
    metadata,
    Column("project", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
    Column("limits_signature", Text, nullable=False),
)

densities = Table(
    "densities",
    metadata,
    Column("character_mix", Text, primary_key=True),
    Column("ratio", Double, nullable=False),
)

answers = Table(
    "answers",
    metadata,
    Column("key", Text, primary_key=True),
    Column("tier", Integer, primary_key=True, autoincrement=False),
    Column("job_id", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("key", Text, primary_key=True),
    Column("job_id", Text, nullable=False),
    Column("owner", Text, nullable=False),
)

cuts = Table(
    "cuts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("updated_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)

blobs = Table(
    "blobs",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("used_at", Double, nullable=False),
)

blob_pieces = Table(
    "blob_pieces",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
    Column("compressed", Boolean, nullable=False, server_default=false()),
)

# A holder is a job's id, or `upload/` and an upload's id. A digest is a blob's, or that of a text in a corpus.
blob_holders = Table(
    "blob_holders",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("digest", Text, primary_key=True, index=True),
)

provider_files = Table(
    "provider_files",
    metadata,
    Column("project", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("uri", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("resumable", Boolean, nullable=False),
    Column("state", Text, nullable=False, index=True),
    # Changes when the job starts over, but not when it is resumed.
    Column("run", Text, nullable=False),
    Column("owner", Text),
    Column("lease_until", Double, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False, index=True),
    Column("progress", Text),
    Column("outcome", Text),
    # The part of today's quota that it was promised.
    Column("planned_requests", Integer, nullable=False, server_default="0"),
    Column("planned_usd", Double, nullable=False, server_default="0"),
)

# Apart from `jobs`, whose rows are rewritten at every heartbeat.
job_specs = Table(
    "job_specs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("spec", Text, nullable=False),
)

questions = Table(
    "questions",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("task", Text, nullable=False),
    Column("paths", Text, nullable=False),
    Column("digests", LargeBinary, nullable=False),
    Column("is_forwarded", Boolean, nullable=False),
    # Null where it cannot be followed up, as on the gateway that it was forwarded to.
    Column("session_id", Text, index=True),
    Column("folder", Text, index=True),
    Column("inputs", Text),
)

turns = Table(
    "turns",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("session_id", Text, nullable=False, index=True),
    Column("run", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)

# Kept for good. The name is hashed, since a caller's own name for a conversation may say what it was about.
deleted_conversations = Table(
    "deleted_conversations",
    metadata,
    Column("name_digest", Text, primary_key=True),
    Column("deleted_at", Double, nullable=False),
)

consents = Table(
    "consents",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("stage", Text, primary_key=True),
    # The blob that lists the files which were shown, or empty.
    Column("listing", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("filename", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    # Null until the bytes have arrived.
    Column("digest", Text),
    Column("created_at", Double, nullable=False),
    # When the row and its blob may be pruned.
    Column("expires_at", Double, nullable=False),
    Column("person", Text, nullable=False, server_default=""),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, index=True),
    Column("created_at", Double, nullable=False),
    Column("used_at", Double),
    Column("daily_requests", Integer),
    Column("daily_usd", Double),
)

agent_sessions = Table(
    "agent_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("cwd", Text, nullable=False),
    Column("sandbox", Boolean, nullable=False),
    Column("detail", Text, nullable=False),
    Column("updated_at", Double, nullable=False),
)
