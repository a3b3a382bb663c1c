from app.system import secret_store


def test_a_secret_passes_the_filter_but_not_into_a_setup_with_the_network_open(dawnrun, ctx, inside):
    secret_store.save(ctx.folder, "GH_TOKEN", "twelve-chars")
    show = 'echo "$STEP has ${#GH_TOKEN} of $GH_TOKEN"'
    setup = 'test -z "$GH_TOKEN" && test "$STEP" = work'

    run, printed = inside(show, secrets=["GH_TOKEN"], env={"STEP": "work"}, setup_command=setup)

    assert (run.status, printed.strip()) == ("completed", "work has 12 of [secret]")
