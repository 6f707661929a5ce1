"""An answer, as scripts, agents and `ask --json` receive it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gembridge import exact_json


def _optional() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Citation(_Frozen):
    path: str
    line: int | None = _optional()
    # True if a diff removes that line. Its number is then the one that it had.
    removed: bool | None = _optional()
    page: int | None = _optional()
    sheet: str | None = _optional()
    slide: int | None = _optional()
    cell: int | None = _optional()
    message: int | None = _optional()
    # The file's other lines, pages or such places that hold the quote, when it cannot be told which was meant.
    also: list[int | str] | None = _optional()
    quote: str
    # A line above the quote, by which the model tells one place from another.
    near: str = Field(default="", exclude=True, repr=False)
    # True if the quote is in the source, False if it is not, and None if there is no text to check it against.
    verified: bool | None
    note: str | None = _optional()

    @property
    def place(self) -> str:
        others = "".join(f", {other}" for other in self.also or ())
        for kind in ("page", "sheet", "slide", "cell", "message"):
            if (name := getattr(self, kind)) is not None:
                return f"{self.path}, {kind} {name}{others}"
        return self.path if self.line is None else f"{self.path}:{self.line}{others}"


class Skip(_Frozen):
    path: str
    reason: str
    # Set where the report counts it as `ignored`, `empty` or `archive`, with how many files and folders it stands for.
    kind: str | None = _optional()
    count: int | None = _optional()


class Unread(_Frozen):
    path: str
    lines: tuple[int, int] | None = _optional()
    pages: tuple[int, int] | None = _optional()
    reason: str

    @property
    def place(self) -> str:
        unit, span = ("lines", self.lines) if self.lines else ("pages", self.pages)
        return f"{self.path}, {unit} {span[0]}-{span[1]}" if span else self.path


class ChunkCount(_Frozen):
    count: int
    failed: int


class Row(_Frozen):
    """With `each`, the answer for one file."""

    path: str
    # Text, or the JSON that was asked for.
    answer: Any
    # `[1]` in a text answer points to the first.
    citations: list[Citation]

    @property
    def as_json(self) -> str:
        return exact_json.dumps(self.model_dump(mode="json") | {"answer": self.answer}, compact=True)


class RowCount(_Frozen):
    count: int
    # The files that were read and have no row. `unread` names them.
    missing: int


class LookupRun(_Frozen):
    kind: str
    query: str
    path: str | None = _optional()
    # The request whose reply asked for it, from 1.
    round: int
    error: str | None = _optional()


class QueryRun(_Frozen):
    """`gembridge sql` gives the same rows for the same input."""

    sql: str
    columns: list[str]
    # The first of them.
    rows: list[list[bool | int | float | str | None]]
    total_rows: int


class WholeRead(_Frozen):
    """What `analyze_files` would cost."""

    requests: int
    tokens: int
    fits_today: bool


class Flaw(_Frozen):
    """One reason why a run was not clean."""

    # An `ending.Kind`, or one that only a newer gateway knows.
    kind: str
    # Its wording in the report.
    text: str


class Cost(_Frozen):
    """Of a run's paid requests. The cached tokens are among those in, and the thinking among those out."""

    usd: float | Literal["unknown"]
    # Some request ended with no word of what it used, and counts as the most that it could cost.
    usd_is_upper_bound: bool
    tokens_in: int
    tokens_cached: int
    tokens_out: int
    tokens_thinking: int


class Meta(_Frozen):
    # The job's id, for `analyze_result` and `gembridge jobs`.
    request_id: str
    # Who answered: this machine, or a gateway.
    backend: str
    # Every model that gave a part of the answer.
    models_used: list[str]
    # Requests that used quota.
    requests_spent: int
    # Dollars and tokens, on a paid key or provider.
    cost: Cost | None = _optional()
    # Replies that came from the cache.
    cache_hits: int
    # Their `count`, and how many `failed`.
    chunks: ChunkCount
    # The share of the input's tokens that was read, from 0 to 1.
    coverage: float
    # `path`, `quote`, `verified`, and a place such as `line` or `page`. `[1]` in the result is the first.
    citations: list[Citation]
    # Files left out, each with its reason.
    skipped: list[Skip]
    # Secrets masked.
    redactions: int
    # Credential files left out.
    withheld: int
    # Such as a key or model set aside.
    warnings: list[str]
    # Empty for a clean run.
    flaws: list[Flaw]
    # The model's output ended early. A long result that is merely paged is whole.
    truncated: bool
    # The lines or pages that no model read, and why.
    unread: list[Unread] = Field(default_factory=list, exclude_if=lambda unread: not unread)
    # The SQL that was run on the input's tables.
    queries: list[QueryRun] = Field(default_factory=list, exclude_if=lambda queries: not queries)
    # Set with `each`, where `result` is a JSON array of `Row`s.
    rows: RowCount | None = _optional()
    # What an investigation looked up.
    lookups: list[LookupRun] | None = _optional()
    # For an incomplete investigation, what reading everything would take.
    whole_read: WholeRead | None = _optional()
    # True if each line that an investigation did not send was at least folded or queried.
    every_line_covered: bool | None = _optional()
    # When the quota resets, if it ended.
    reset_eta_pt: str | None = _optional()
    # How long to wait before asking again.
    retry_after_s: float | None = _optional()
    # Pass it to follow up.
    session_id: str | None = _optional()
    # True if only a private provider could be asked. A warning says why.
    private: bool | None = _optional()
    # Of the command whose output was read.
    exit_code: int | None = _optional()
    # The job's time.
    elapsed_s: float
    # Requests left today, by model.
    quota_after: dict[str, int]
    # When each stage began.
    progress_trace: list[str]


class Answer(_Frozen):
    report: str
    result: str
    meta: Meta
    # From `Bridge`: a JSON `result` as a value, or as an instance of the schema's class. With `each`, these by path.
    parsed: Any = Field(default=None, exclude=True)

    @property
    def rows(self) -> list[Row]:
        """Empty without `each`."""
        return [Row.model_validate(row) for row in exact_json.loads(self.result)] if self.meta.rows else []
