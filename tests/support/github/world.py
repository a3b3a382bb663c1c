"""A fake repository's state, and the things that people do to it. Records are in GitHub's own shapes."""

import hashlib

# The token's owner.
ME = "octo"
COPILOT = "Copilot"


def user(login):
    return {"login": login, "id": sum(login.encode()), "type": "Bot" if login == COPILOT else "User"}


class Repo:
    def __init__(self, hub, name, *, private=True, archived=False, my_access="admin"):
        self.hub, self.name, self.private, self.archived = hub, name, private, archived
        self.id = hub.next_id()
        # Anyone else can only read.
        self.access = {ME: my_access, "ada": "write"}
        self.automations_enabled = True
        self.writers_only = False
        self.copilot_allowed = True
        self.usage_left = True
        # While set, Run now reserves a task that stays hidden until `advance` is called on it.
        self.tasks_are_late = False
        self.issues, self.pulls, self.files, self.automations, self.tasks = {}, {}, {}, {}, {}
        self.events, self.comments, self.review_comments, self.reviews, self.mentions = [], [], [], [], []
        self.activity = []
        self.assignments, self.workflow_runs, self.workflows, self.jobs, self.logs = [], [], {}, {}, {}

    @property
    def api_url(self):
        return f"{self.hub.url}/repos/{self.name}"

    @property
    def html_url(self):
        return f"https://github.example/{self.name}"

    def open_issue(self, title="It crashes", body=None, *, by=ME, labels=(), is_pull=False):
        number, now = max(self.issues, default=0) + 1, self.hub.stamp()
        self.issues[number] = {
            "id": self.hub.next_id(),
            "number": number,
            "title": title,
            "body": body,
            "user": user(by),
            "state": "open",
            "labels": [{"name": label} for label in labels],
            "assignees": [],
            "created_at": now,
            "updated_at": now,
            "repository_url": self.api_url,
            "html_url": f"{self.html_url}/{'pull' if is_pull else 'issues'}/{number}",
        } | ({"pull_request": {"merged_at": None}, "draft": False} if is_pull else {})
        return number

    def open_pull(self, title="Fix it", body=None, *, by=ME, files=(), branch=None, base="main", draft=False):
        number = max(self.issues, default=0) + 1
        head = {"ref": branch or f"branch-{number}", "sha": self._sha(), "repo": {"full_name": self.name}}
        self.pulls[number] = {"id": self.hub.next_id(), "head": head, "base": {"ref": base}}
        self.files[number] = [{"filename": name} for name in files]
        self.open_issue(title, body, by=by, is_pull=True)
        self.issues[number]["draft"] = draft
        return number

    def edit(self, number, **fields):
        self.issues[number] |= fields | {"updated_at": self.hub.stamp()}
        return self.issues[number]["updated_at"]

    def comment(self, number, body, *, by=ME, inline=False):
        parent = "pull_request_url" if inline else "issue_url"
        now = self.edit(number)
        comment = self._comment_fields(number, body, by) | {"created_at": now, "updated_at": now}
        comment[parent] = f"{self.api_url}/{'pulls' if inline else 'issues'}/{number}"
        (self.review_comments if inline else self.comments).append(comment)
        return comment

    def edit_comment(self, comment, body):
        comment |= {"body": body, "updated_at": self.hub.stamp()}

    def label(self, number, name, *, by=ME):
        if name.lower() not in map(str.lower, self.labels_of(number)):
            self.issues[number]["labels"].append({"name": name})
            self.record(number, "labeled", by=by, label={"name": name})

    def unlabel(self, number, name, *, by=ME):
        self.issues[number]["labels"].remove({"name": name})
        self.record(number, "unlabeled", by=by, label={"name": name})

    def assign(self, number, login, *, by=ME):
        self.issues[number]["assignees"].append(user(login))
        self.record(number, "assigned", by=login, assignee=user(login), assigner=user(by))

    def close(self, number, *, by=ME):
        self.issues[number]["state"] = "closed"
        self.record(number, "closed", by=by)

    def reopen(self, number, *, by=ME):
        self.issues[number]["state"] = "open"
        self.record(number, "reopened", by=by)

    def merge(self, number, *, by=ME):
        self.issues[number]["pull_request"]["merged_at"] = self.record(number, "merged", by=by)
        self.close(number, by=by)

    def record(self, number, event, *, by=ME, **details):
        """Add any entry to an issue's history, such as "ready_for_review"."""
        now = self.edit(number)
        entry = {"id": self.hub.next_id(), "event": event, "actor": user(by), "created_at": now}
        self.events.append(entry | details | {"issue": self.issues[number]})
        return now

    def push(self, number, *, files=(), by=ME):
        head = self.pulls[number]["head"]
        head["sha"] = self._sha()
        push = {"ref": f"refs/heads/{head['ref']}", "after": head["sha"], "timestamp": self.hub.stamp()}
        self.activity.append(push | {"actor": user(by)})
        self.files[number] += [{"filename": name} for name in files]
        self.edit(number)

    def review(self, number, state="APPROVED", body="", *, by=ME):
        review = self._comment_fields(number, body, by) | {"state": state}
        review["pull_request_url"] = f"{self.api_url}/pulls/{number}"
        self.reviews.append(review if state == "PENDING" else review | {"submitted_at": self.edit(number)})

    def review_with_comment(self, number, body, *, drafted_at):
        """Submits a review with one comment, which keeps the time of its drafting as `created_at`."""
        self.review(number, "COMMENTED")
        comment = self.comment(number, body, inline=True)
        comment |= {"created_at": drafted_at, "pull_request_review_id": self.reviews[-1]["id"]}
        return comment

    def mention(self, number, *, source):
        """Refer to an issue from another issue or pull request."""
        entry = {"event": "cross-referenced", "created_at": self.hub.stamp()}
        self.mentions.append((number, entry | {"source": {"type": "issue", "issue": self.issues[source]}}))

    def copilot_answers(self, number):
        """Open the draft pull request that Copilot makes for an assigned issue."""
        pull = self.open_pull(f"Fix #{number}", by=COPILOT, branch=f"copilot/fix-{number}", draft=True)
        self.mention(number, source=pull)
        return pull

    def add_automation(self, name="Made on GitHub", prompt="Tidy up.", **fields):
        now, automation_id = self.hub.stamp(), f"a-{self.hub.next_id()}"
        defaults = {"enabled": True, "type": "personal", "require_actor_write_permission": self.writers_only}
        record = {"id": automation_id, "created_at": now, "updated_at": now, "created_by": {"id": 1}}
        self.automations[automation_id] = defaults | record | {"name": name, "prompt": prompt} | fields
        return automation_id

    def add_task(self, prompt="Tidy up.", *, automation=None, hidden=False, **request):
        now, task_id = self.hub.stamp(), f"t-{self.hub.next_id()}"
        self.tasks[task_id] = {
            "automation": automation,
            "hidden": hidden,
            "request": request,
            "session": {"id": f"s-{task_id}", "state": "queued", "created_at": now, "prompt": prompt},
            "task": {
                "id": task_id,
                "state": "queued",
                "created_at": now,
                "html_url": f"{self.html_url}/tasks/{task_id}",
                "artifacts": [],
            },
        }
        return task_id

    def advance(self, task_id, state, *, branch=None, pull=False, error=None):
        """Move a task on. With `pull`, open its pull request and return the number."""
        record, number = self.tasks[task_id], None
        artifacts = {"branch": {"head_ref": branch, "base_ref": "main"}} if branch else {}
        if pull:
            number = self.open_pull("Copilot's change", by=COPILOT, branch=branch, draft=True)
            artifacts["pull"] = {"id": self.pulls[number]["id"]}
        record["task"]["artifacts"] += [
            {"provider": "github", "type": kind, "data": data} for kind, data in artifacts.items()
        ]
        record["session"] |= {"error": {"message": error}} if error else {}
        record["task"] |= {"state": state, "updated_at": self.hub.stamp()}
        record["hidden"] = False
        return number

    def fail_workflow(
        self, commit=None, *, name="CI", branch="main", cause="push", by=ME, fork=False, log="", began=None
    ):
        """Adds a run with one job that passed and one that failed."""
        now, run_id, job_id = self.hub.stamp(), self.hub.next_id(), self.hub.next_id()
        known = (number for number, each in self.workflows.items() if each["name"] == name)
        workflow_id = next(known, None) or self.hub.next_id()
        self.workflows[workflow_id] = {"name": name, "path": f".github/workflows/{name.lower()}.yml"}
        self.workflow_runs.append(
            {
                "id": run_id,
                "run_attempt": 1,
                "workflow_id": workflow_id,
                "name": f"Run {run_id} by {by}",
                "display_title": "Change the dial",
                "event": cause,
                "conclusion": "failure",
                "head_branch": branch,
                "head_sha": commit or self._sha(),
                "html_url": f"{self.html_url}/actions/runs/{run_id}",
                "actor": user(by),
                "repository": {"id": self.id},
                "head_repository": {"id": self.hub.next_id() if fork else self.id},
                "created_at": began or now,
                "updated_at": now,
            }
        )
        steps = [
            {"name": "Check out", "number": 1, "status": "completed", "conclusion": "success"},
            {"name": "Run the tests", "number": 2, "status": "completed", "conclusion": "failure"},
        ]
        self.jobs[run_id] = [
            {"id": self.hub.next_id(), "name": "lint", "conclusion": "success"},
            {"id": job_id, "name": "test", "conclusion": "failure", "steps": steps, "completed_at": now},
        ]
        self.logs[job_id] = "".join(f"{now[:-1]}.1234567Z {line}\n" for line in log.splitlines())
        return self.workflow_runs[-1]

    def pass_workflow(self, *arguments, **facts):
        self.fail_workflow(*arguments, **facts)["conclusion"] = "success"

    def labels_of(self, number):
        return [label["name"] for label in self.issues[number]["labels"]]

    def comments_on(self, number):
        return [each for each in self.comments if each["issue_url"].endswith(f"/{number}")]

    def _comment_fields(self, number, body, by):
        comment_id = self.hub.next_id()
        url = f"{self.issues[number]['html_url']}#remark-{comment_id}"
        return {"id": comment_id, "body": body, "user": user(by), "html_url": url}

    def _sha(self):
        return hashlib.sha1(str(self.hub.next_id()).encode()).hexdigest()
