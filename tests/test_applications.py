"""Helpers, program types and hooks that only the guest knows."""

import pytest

import unibpf
from tests.support import HASH, fetch

ROUTER = """
    struct route { const char *data, *data_end; __u64 lane; };
    extern __u64 route_toll(__u64 lane);
    __u64 stuck;
    SEC("router") __u64 entry(struct route *route)
    {
        while (*(volatile __u64 *)&stuck) stuck |= 1;
        if (route->data + 5 > route->data_end) return 0;
        return route_toll(route->lane) + route->data[4];
    }
"""


def test_a_hook_with_its_own_type_and_helper(app, c, engine):
    assert app.guest.hooks == {"choose_route": ("choose_route", "router", None)}
    router = app.guest.load(c(ROUTER), engine=engine)
    app.go_on()
    assert app.answer == 42

    router.attach("choose_route")
    app.go_on()
    assert app.answer == 300 + ord("h")
    assert router.attached == ["choose_route"]

    router.unload()
    app.go_on()
    assert (app.answer, app.guest.hooks["choose_route"].extension) == (42, None)


def test_a_hook_that_faults_gives_the_default(vm_app, c):
    router = vm_app.guest.load(c(ROUTER), settings={"stuck": 1}).attach("choose_route")
    vm_app.go_on(2)
    assert vm_app.answer == 42
    assert router.status.faults > 0
    router.globals["stuck"] = 0
    vm_app.go_on(2)
    assert vm_app.answer == 404


def test_another_guest_knows_nothing_of_them(vm_app, here, c):
    bundle = vm_app.guest.load(c(ROUTER)).bundle
    with pytest.raises(unibpf.Denied, match="router"):
        here.load(c(ROUTER))
    with pytest.raises(unibpf.Error, match="router"):
        here.load(bundle)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extern long route_toll(long); MAIN { return route_toll(1); }", "route_toll"),
        ('SEC("router") long entry(long *route) { return route[3]; }', "context"),
        (
            """extern long exercise_reverse(void *, long, void *, long);
            char small[4]; MAIN { return exercise_reverse(small, 4, small, 5); }""",
            "past the end",
        ),
    ],
)
def test_the_verifier_holds_programs_to_what_was_registered(vm_app, c, text, cause):
    with pytest.raises(unibpf.Denied, match=cause):
        vm_app.guest.load(c(text))


def test_a_hook_takes_one_extension_of_its_type(vm_app, c):
    guest = vm_app.guest
    first, second = guest.load(c(ROUTER)), guest.load(c(ROUTER))
    with pytest.raises(unibpf.Error, match="no hook other; there are: choose_route"):
        first.attach("choose_route", "other")
    assert first.attached == []
    first.attach("choose_route")
    with pytest.raises(unibpf.Error, match=f"already has extension {first.id}"):
        second.attach("choose_route")
    with pytest.raises(unibpf.Error, match="takes the program type router, not executable"):
        guest.load(HASH).attach("choose_route")
    second.detach("choose_route")
    assert first.attached == ["choose_route"]


def test_the_web_server_asks_before_it_serves(httpd, c):
    guard = httpd.load(c("MAIN { return ctx->data + 2 <= ctx->data_end && ctx->data[1] != 'a'; }"))
    guard.attach("allow_file")
    assert (fetch(httpd, "/about.html"), fetch(httpd)) == (403, 200)
    guard.detach()
    assert fetch(httpd, "/about.html") == 200
