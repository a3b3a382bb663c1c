"""Workflow runs, their jobs, and the storage that logs are downloaded from."""

from http.server import BaseHTTPRequestHandler

from tests.support.github.routing import Refusal, found, route
from tests.support.loopback import LoopbackServer

ACTIONS = "/repos/{owner}/{repo}/actions"


@route("GET", ACTIONS + "/runs")
def workflow_runs(request):
    filters = {"status": "conclusion", "branch": "head_branch", "head_sha": "head_sha"}
    runs = [
        run
        for run in request.repo.workflow_runs
        if all(request.query.get(name) in (None, run[field]) for name, field in filters.items())
    ]
    return {"total_count": len(runs), "workflow_runs": request.listing(runs)}


@route("GET", ACTIONS + "/workflows/{workflow_id}")
def workflow(request, workflow_id):
    return found(request.repo.workflows, workflow_id)


@route("GET", ACTIONS + "/runs/{run_id}/attempts/{attempt_number}/jobs")
def jobs(request, run_id, _attempt):
    listed = found(request.repo.jobs, run_id)
    return {"total_count": len(listed), "jobs": request.page_of(listed)}


@route("GET", ACTIONS + "/jobs/{job_id}/logs")
def log(request, job_id):
    storage = request.hub.storage
    storage.files[f"/{job_id}"] = found(request.repo.logs, job_id).encode()
    raise Refusal(302, "Found", {"location": f"http://{storage.host}/{job_id}"})


class Storage(LoopbackServer):
    """Another host than the API's, which must never see the token."""

    def __init__(self):
        super().__init__(_Download)
        self.files, self.authorizations = {}, []


class _Download(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers.get("authorization"))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(self.server.files[self.path])
