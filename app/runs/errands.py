"""Small jobs that must be done on the machine that has the files."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def errand(
    job: Callable[Concatenate[Context, Arguments], Result],
) -> Callable[Concatenate[Context, str, Arguments], Result]:
    """Make a function take the name of a host after its context, and run there."""

    def on_host(ctx: Context, host: str, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if host != LOCAL_HOST:
            raise Invalid(f"There is no host {host!r}. Choose {LOCAL_HOST!r}.", field="host")
        return job(ctx, *args, **kwargs)

    return on_host
