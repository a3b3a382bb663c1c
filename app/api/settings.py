"""API routes for what the Settings page holds: preferences, the model, secrets, alerts and the brief."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AfterValidator, Field, SecretStr, StringConstraints, create_model

from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import Reply, given_fields
from app.automations import alert_addresses, preferences
from app.automations.alert_addresses import AlertAddress
from app.core.fields import StorableText, StrictModel
from app.core.preferences import BriefSchedule, Preferences
from app.core.text.formatting import shorten
from app.inbox import brief
from app.machine.agents import try_built_in_model
from app.outbox import alert_delivery
from app.store.pages import Listing
from app.system import secret_store

router = APIRouter(tags=["settings"])

Typed = Annotated[StorableText, StringConstraints(max_length=4096), AfterValidator(str.strip)]

# The other preferences are secret, or have routes of their own.
PLAIN = ("paused", "stay_awake", "budget", "retention_days", "alert_on", "cloud_hidden")
_FIELDS: dict[str, Any] = {
    name: (Preferences.model_fields[name].rebuild_annotation(), Field(default_factory=lambda: None))
    for name in PLAIN
}
PlainSettings = create_model("Settings", __base__=StrictModel, **_FIELDS)


class ModelChoice(StrictModel):
    model: Typed
    model_url: Typed = ""
    model_key: Typed = Field("", description="Left out, the saved key stays.")
    keep_key: bool | None = Field(None, description="Whether the saved key goes to a new `model_url`.")
    test: bool = Field(False, description="After saving, ask the model for an answer.")


class ModelTest(Reply):
    answer: str | None = Field(description="Null without `test`.")


class Intent(StrictModel):
    workspace: Annotated[StorableText, StringConstraints(max_length=4096)]
    intent: Typed


class SecretValue(StrictModel):
    value: SecretStr
    replace: bool = Field(True, description="If false, a secret that has a value is a 422.")


class SecretOut(Reply):
    name: str


class NewAlertAddress(StrictModel):
    url: Typed


class BriefChoice(StrictModel):
    schedule: BriefSchedule | None = Field(description="In the machine's zone. Null turns the brief off.")


class BriefOut(Reply):
    schedule: BriefSchedule | None
    next_at: datetime | None


@router.get("/settings", response_model=PlainSettings)
def get_settings(ctx: Ctx) -> dict[str, Any]:
    return preferences.read(ctx).model_dump(include=set(PLAIN))


@router.patch("/settings", response_model=PlainSettings)
def change_settings(ctx: Ctx, page: Page, patch: PlainSettings) -> dict[str, Any]:
    """Changes the settings that are given, and leaves the others. `budget` is replaced whole."""
    preferences.change(ctx, **(changes := given_fields(patch)))
    # The status bar tells of a pause.
    if "paused" not in changes:
        page.say("Saved.")
    return get_settings(ctx)


@router.put("/settings/model")
def choose_model(ctx: Ctx, page: Page, body: ModelChoice) -> ModelTest:
    """Saves the built-in agent's model, and its server's address and key."""
    preferences.set_model(
        ctx, model=body.model, url=body.model_url, key=body.model_key, keep_key=body.keep_key
    )
    answer = shorten(try_built_in_model(ctx), 200) if body.test else None
    page.say(f"The model answered: {answer}" if body.test else "Saved.")
    return ModelTest(answer=answer)


@router.put("/settings/intent", status_code=204)
def write_intent(ctx: Ctx, page: Page, body: Intent) -> None:
    """Saves what automations are meant to do in a workspace, where a policy demands that."""
    preferences.write_intent(ctx, body.workspace, body.intent)
    page.say("Saved. Runs in this repository may now start.")


@router.get("/secrets")
def list_secrets(ctx: Ctx, paging: Paging) -> Listing[SecretOut]:
    """Lists the secrets' names. No route returns a value."""
    return paging.listing([SecretOut(name=name) for name in secret_store.names(ctx.folder)])


# Any name matches, so that a bad one is refused for what it is.
@router.put("/secrets/{name:path}")
def save_secret(ctx: Ctx, page: Page, name: str, body: SecretValue) -> SecretOut:
    secret_store.save(ctx.folder, name, body.value.get_secret_value(), replace=body.replace)
    page.say(f"Saved {name}. Name it in an automation, under “What it may do”.")
    return SecretOut(name=name)


@router.delete("/secrets/{name:path}", status_code=204)
def remove_secret(ctx: Ctx, name: str) -> None:
    secret_store.remove(ctx.folder, name)


@router.get("/alert-addresses")
def list_alert_addresses(ctx: Ctx, paging: Paging) -> Listing[AlertAddress]:
    return paging.listing(alert_addresses.listed(ctx))


@router.post("/alert-addresses", status_code=204)
def add_alert_address(ctx: Ctx, body: NewAlertAddress) -> None:
    alert_addresses.add(ctx, body.url)


@router.post("/alert-addresses/test", status_code=204)
def send_test_alert(ctx: Ctx, page: Page) -> None:
    alert_delivery.send_test(ctx)
    page.say("The test alert was delivered.")


@router.delete("/alert-addresses/{key}", status_code=204)
def remove_alert_address(ctx: Ctx, key: str) -> None:
    alert_addresses.remove(ctx, key)


@router.post("/alert-addresses/{key}/restore", status_code=204)
def restore_alert_address(ctx: Ctx, key: str) -> None:
    """Brings back an address that was removed in the last two minutes."""
    alert_addresses.restore(ctx, key)


@router.get("/brief")
def get_brief(ctx: Ctx) -> BriefOut:
    schedule = preferences.read(ctx).brief
    with ctx.db.read() as tx:
        return BriefOut(schedule=schedule, next_at=brief.next_due(ctx, tx))


@router.put("/brief")
def choose_brief(ctx: Ctx, page: Page, body: BriefChoice) -> BriefOut:
    brief.choose(ctx, body.schedule)
    page.say("Saved.")
    return get_brief(ctx)


@router.post("/brief/send", status_code=202)
def send_brief(ctx: Ctx, page: Page) -> None:
    """Sends a morning brief now, besides the daily one."""
    brief.send_now(ctx)
    page.say("The brief is on its way.")
