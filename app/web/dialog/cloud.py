"""Routes for the dialog's lists from GitHub. They load after it opens, so a slow GitHub does not delay it."""

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx
from app.core.definition import Definition
from app.core.problems import Problem
from app.web.dialog.form import SubmittedForm
from app.web.rendering import fragment

router = APIRouter()


@router.get("/repositories")
def offer_repositories(request: Request, ctx: Ctx) -> Response:
    from app.cloud import catalog as offers

    try:
        repositories, problem = offers.my_repositories(ctx), None
    except Problem as unanswered:
        repositories, problem = [], str(unanswered)
    return fragment(request, "github/repositories.html", repositories=repositories, problem=problem)


@router.post("/catalog")
def offer_catalog(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    from app.cloud import catalog as offers

    catalog, problem = None, None
    try:
        if form.optional("cloud.repository") and (
            target := Definition.read({"prompt": "-", "cloud": form.cloud()}).cloud
        ):
            catalog = offers.catalog_of(ctx, target.repository)
    except Problem as unanswered:
        problem = str(unanswered)
    chosen = form.get_all("cloud.tools")
    return fragment(request, "github/catalog.html", catalog=catalog, problem=problem, chosen=chosen)
