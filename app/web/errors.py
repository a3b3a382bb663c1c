"""Turns errors into responses: JSON for programs and the page's script, a page for a browser."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from app.core.fields import as_invalid
from app.core.problems import Invalid, Problem
from app.core.text.formatting import storable
from app.web.rendering import fragment


def error_response(
    request: Request, status: int, message: str, *, field: str | None = None, page: str | None = None
) -> Response:
    message, field = storable(message), field and storable(field)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if request.scope["path"].startswith("/api/") or "hx-request" in request.headers:
        return JSONResponse(
            {"message": message, "field": field} | ({"page": page} if page else {}), status, headers
        )
    response = fragment(request, "layout/refusal.html", status=status, message=message, field=field)
    response.status_code = status
    response.headers.update(headers or {})
    return response


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(Problem)
    async def problem(request: Request, error: Problem) -> Response:
        field = error.field if isinstance(error, Invalid) else None
        return error_response(request, error.http_status, str(error), field=field, page=error.page)

    @app.exception_handler(RequestValidationError)
    async def bad_input(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return error_response(
                request, 422, f"The body is not valid JSON: {first['ctx']['error']}.", field="body"
            )
        mistake = as_invalid(first | {"loc": first["loc"][1:] or first["loc"]})
        return error_response(request, 422, str(mistake), field=mistake.field)

    @app.exception_handler(HTTPException)
    async def http_error(request: Request, error: HTTPException) -> Response:
        message = "There is nothing at this address." if error.status_code == 404 else error.detail
        response = error_response(request, error.status_code, message)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(OSError)
    async def os_error(request: Request, error: OSError) -> Response:
        return error_response(
            request, 503, f"A file could not be used: {error}. Check the disk's room and permissions."
        )
