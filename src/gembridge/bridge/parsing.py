"""A pydantic class as `json_schema`: its schema is sent, and the class itself parses what comes back."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from gembridge import exact_json
from gembridge.analysis.answer import Answer, RowCount, Unread
from gembridge.analysis.ending import amended, is_complete, missing_rows
from gembridge.errors import GembridgeError, UsageError

_PROBLEMS_NAMED = 5
_FIX = (
    "The model sees the class's schema but not its validators, and its reply is cached: state the rule in the task or "
    "in the field's description."
)


def class_in(options: dict[str, Any]) -> type[BaseModel] | None:
    schema = options.get("json_schema")
    return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None


def with_plain_schema(options: dict[str, Any]) -> dict[str, Any]:
    if not (kind := class_in(options)):
        return options
    try:
        return {**options, "json_schema": kind.model_json_schema()}
    except PydanticUserError as error:
        message = f"{kind.__name__} has no JSON Schema: {error.message.splitlines()[0].rstrip('.')}."
        raise UsageError("bad_json_schema", message, "Give its fields types that JSON can hold.") from None


def parsed(answer: Answer, kind: type[BaseModel] | None, *, is_json: bool) -> Answer:
    """With `parsed` set."""
    if answer.meta.rows:
        return _with_parsed_rows(answer, kind)
    if not is_json:
        return answer
    value = exact_json.loads(answer.result)
    # An investigation that ended before it could answer gives null.
    if kind and (value is not None or is_complete(answer.meta.flaws)):
        try:
            value = _instance(kind, answer.result)
        except ValidationError as error:
            message = f"{kind.__name__} refused the answer: {_problems(error)}."
            details = {"partial": answer.result, "request_id": answer.meta.request_id}
            raise GembridgeError("invalid_json", message, _FIX, **details) from error
    return answer.model_copy(update={"parsed": value})


def _with_parsed_rows(answer: Answer, kind: type[BaseModel] | None) -> Answer:
    """A row that the class refuses is named like a missing one, and costs the caller none of the others."""
    values, refused = {}, []
    for row in answer.rows:
        try:
            values[row.path] = _instance(kind, exact_json.dumps(row.answer)) if kind else row.answer
        except ValidationError as error:
            refused.append(Unread(path=row.path, reason=f"{error.title} refused its row: {_problems(error)}"))
    if refused:
        meta, kept = answer.meta, ",\n".join(row.as_json for row in answer.rows if row.path in values)
        unread = [*meta.unread, *refused]
        body = amended(
            answer.model_dump(mode="json") | {"result": f"[{kept}]"},
            missing_rows([one.path for one in refused], "refused rows"),
            unread=unread,
            rows=RowCount(count=len(values), missing=len(unread)),
            warnings=[*meta.warnings, _FIX],
        )
        answer = Answer.model_validate(body)
    return answer.model_copy(update={"parsed": values})


class _MarkingDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"isDecimal": True}


def _instance(kind: type[BaseModel], text: str) -> BaseModel:
    """Pydantic reads a JSON number as a float even for a `Decimal`, so those are given to it as strings."""
    value = exact_json.loads(text)
    list(_decimal_quoter(kind).iter_errors(value))
    return kind.model_validate_json(exact_json.dumps(value))


@lru_cache(maxsize=16)
def _decimal_quoter(kind: type[BaseModel]) -> Any:
    """A validator, used only to visit the values that stand where the class has a `Decimal`."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    def quote(_validator: Any, _keyword: bool, value: Any, _schema: Any) -> None:
        if isinstance(value, exact_json.Number) and not value.written.startswith('"'):
            value.written = f'"{value.written}"'

    quoter = validators.extend(Draft202012Validator, {"isDecimal": quote})  # type: ignore[no-untyped-call]
    return quoter(kind.model_json_schema(schema_generator=_MarkingDecimals), registry=Registry())


def _problems(error: ValidationError) -> str:
    problems = (
        (".".join(map(str, one["loc"])), one["msg"].removeprefix("Value error, ").rstrip("."))
        for one in error.errors()[:_PROBLEMS_NAMED]
    )
    return "; ".join(f"`{field}`: {message}" if field else message for field, message in problems)
