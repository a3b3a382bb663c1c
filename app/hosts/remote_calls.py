"""Calls a function on the host that has the files, and waits for its result."""

import json
import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter, validate_call
from pydantic_core import to_jsonable_python
from sqlmodel import Session, select, update

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, Invalid, Problem, Unavailable, problem_with_status
from app.store import runs, workers
from app.store.database import Fenced, retry_while_away
from app.store.signals import REMOTE_CALLS
from app.store.tables import RemoteCall, Run, Worker

PICK_UP_SECONDS = 5.0
ANSWER_SECONDS = 120.0

log = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_as_json = partial(json.dumps, default=to_jsonable_python)
_functions: dict[str, Callable[..., Any]] = {}


def remote_call(
    function: Callable[Concatenate[Context, Arguments], Result],
) -> Callable[Concatenate[Context, str | Run, Arguments], Result]:
    """Decorates a function so that it takes a destination after its context, and runs there.

    The destination is the name of a host, or a run, which stands for the one worker that has its files.
    """
    name = f"{function.__module__}:{function.__name__}"
    _functions[name] = function

    def call_there(
        ctx: Context, destination: str | Run, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        if (destination if isinstance(destination, str) else destination.host) == LOCAL_HOST:
            return function(ctx, *args, **kwargs)
        answer = json.loads(_call_worker(ctx, destination, name, _as_json([args, kwargs])))
        if "problem" in answer:
            raise problem_with_status(answer["problem"], answer["status"], answer.get("field"))
        result: Result = TypeAdapter(get_type_hints(function)["return"]).validate_python(answer["result"])
        return result

    return call_there


def on_the_runs_host(
    function: Callable[Concatenate[Context, int, Arguments], Result],
) -> Callable[Concatenate[Context, int, Arguments], Result]:
    """Decorates a function of a run's id, so that it runs where that run's files are."""
    call_there = remote_call(function)

    def call(ctx: Context, run_id: int, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with ctx.db.read() as tx:
            run = runs.get(tx, run_id)
        return call_there(ctx, LOCAL_HOST if run.executor == ctx.executor else run, run_id, *args, **kwargs)

    return call


def answer_waiting(ctx: Context) -> None:
    """Executes the calls that wait for this worker, each on a thread, and stores their results."""
    waiting = select(RemoteCall).filter_by(worker_id=ctx.executor, taken=False)
    # There are usually none, so check before taking the write lock.
    with ctx.db.read() as tx:
        if not tx.exec(waiting).first():
            return
    with ctx.db.write() as tx:
        for call in (calls := tx.exec(waiting).all()):
            call.taken = True
    for call in calls:
        threading.Thread(target=_answer, args=(ctx, call), daemon=True).start()


def _answer(ctx: Context, call: RemoteCall) -> None:
    answer = _as_json(_execute(ctx, call))

    def store() -> None:
        with ctx.db.write() as tx:
            tx.exec(update(RemoteCall).filter_by(id=call.id).values(answer=answer))

    with suppress(Fenced):
        retry_while_away(store)


def _execute(ctx: Context, call: RemoteCall) -> dict[str, Any]:
    try:
        import_module(call.name.partition(":")[0])
        # Validation turns the JSON back into the types that the function declares.
        function = validate_call(config={"arbitrary_types_allowed": True})(_functions[call.name])
        args, kwargs = json.loads(call.arguments)
        return {"result": function(ctx, *args, **kwargs)}
    except Problem as problem:
        field = problem.field if isinstance(problem, Invalid) else None
        return {"problem": str(problem), "status": problem.http_status, "field": field}
    except Exception as error:
        log.exception("The remote call %s failed.", call.name)
        return {"problem": f"The worker met a fault: {error!r}. Its log has more.", "status": 503}


def _call_worker(ctx: Context, destination: str | Run, name: str, arguments: str) -> str:
    with ctx.db.write() as tx:
        worker = _worker_for(tx, destination)
        tx.add(
            call := RemoteCall(id=secrets.token_hex(16), worker_id=worker.id, name=name, arguments=arguments)
        )

    def has_left(**state: object) -> Callable[[Session], bool]:
        return lambda tx: not tx.exec(select(RemoteCall.id).filter_by(id=call.id, **state)).first()

    if ctx.wait_until(has_left(taken=False), REMOTE_CALLS, seconds=PICK_UP_SECONDS):
        ctx.wait_until(has_left(answer=None), REMOTE_CALLS, seconds=ANSWER_SECONDS)
    with ctx.db.write() as tx:
        if last := tx.get(RemoteCall, call.id):
            tx.delete(last)
    if last and last.answer is not None:
        return last.answer
    effect = "It may still finish what was asked" if last and last.taken else "Nothing was done"
    raise Unavailable(f"The host {worker.host!r} does not answer. {effect}. Check its worker.")


def _worker_for(tx: Session, destination: str | Run) -> Worker:
    if isinstance(destination, Run) and destination.executor:
        worker = tx.get(Worker, destination.executor)
    else:
        worker = workers.for_host(tx, destination if isinstance(destination, str) else destination.host)
    if worker is None:
        raise Conflict("The worker that had this run's files was removed. Download the patch instead.")
    if not worker.online:
        raise Unavailable(
            f"The worker of {worker.host!r} on {worker.machine} is offline. "
            f"Start `dawnrun worker --host {worker.host}` there, then try again."
        )
    return worker
