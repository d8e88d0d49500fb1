"""A secret goes only to a server that this user chose it for, and to no file."""

import json
from pathlib import Path

import pytest
from scripted_server import ScriptedServer, refusal

from scoreflow_lite import ScoreFlowError, Settings, evaluate, export, solve
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.executor import open_executor
from scoreflow_lite.executors.local import LocalBackend
from scoreflow_lite.profiles import PROFILES

SUMS = Path(__file__).parent / "data" / "cases" / "files" / "sums.csv"
KEY, OPTIMIZERS_KEY, SECRET = "sk-made-up-executor", "sk-made-up-optimizer", "made-up-secret"
NO_KEY = {"Bearer no-key"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPTIMIZER_API_KEY", raising=False)
    with ScriptedServer(lambda messages: "Answer: 12") as running:
        yield running


def keys_seen(server):
    """Since the last look."""
    seen, server.authorizations = server.authorizations, set()
    return seen


def test_the_optimizers_server_gets_its_own_key_or_none(server, monkeypatch):
    def key_sent_to(target, prompt):
        settings = Settings.create(base_url=server.url, optimizer="larger", optimizer_base_url=target.url)
        open_executor(settings, role="optimizer_").ask([Request((("user", prompt),), 8, 1.0)])
        return keys_seen(target)

    with ScriptedServer(lambda messages: "Fine.") as other:
        assert key_sent_to(other, "first") == NO_KEY
        assert key_sent_to(server, "first") == {f"Bearer {KEY}"}
        monkeypatch.setenv("OPTIMIZER_API_KEY", OPTIMIZERS_KEY)
        assert key_sent_to(other, "second") == key_sent_to(server, "second") == {f"Bearer {OPTIMIZERS_KEY}"}


@pytest.mark.parametrize("exported", [False, True])
def test_a_stored_address_gets_no_key_until_it_is_named(exported, server, tmp_path):
    folder = evaluate("io", tasks=SUMS, base_url=server.url).folder
    assert keys_seen(server) == {f"Bearer {KEY}"}
    if exported:
        folder = export(folder, tmp_path / "away")[0].parent
    assert solve(folder, "Twice 6?").answer == solve(folder, "Twice 6?", executor="other").answer == "12"
    assert keys_seen(server) == NO_KEY
    solve(folder, "Thrice 4?", base_url=server.url)
    assert keys_seen(server) == {f"Bearer {KEY}"}
    server.intercept = lambda body: refusal(401, "No key.")
    with pytest.raises(ScoreFlowError, match=f"None was sent.*add --base-url {server.url}"):
        solve(folder, "Half of 24?")


def test_only_the_address_that_gets_the_key_gets_the_clients_other_variables(server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: {SECRET}\nAuthorization: Bearer {SECRET}\nAccept: {SECRET}")
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, SECRET)
    folder = evaluate("io", tasks=SUMS, base_url=server.url).folder
    assert SECRET in server.headers
    server.headers.clear()
    assert solve(folder, "Twice 6?").answer == "12"
    settings = Settings.create(optimizer="larger", optimizer_base_url=server.url)
    open_executor(settings, role="optimizer_").ask([Request((("user", "Hello"),), 8, 1.0)])
    assert server.headers and SECRET not in str(server.headers) and KEY not in str(server.headers)


def test_scoring_a_run_again_gives_its_address_no_key(server):
    run = evaluate("io", tasks=SUMS, base_url=server.url)
    keys_seen(server)
    evaluate(run.folder, tasks="starter:math")
    assert keys_seen(server) == NO_KEY


def test_a_local_executor_takes_the_place_of_a_stored_or_a_profiles_server(server, tmp_path, monkeypatch):
    run = evaluate("io", tasks=SUMS, base_url=server.url)
    monkeypatch.setitem(PROFILES["paper"], "base_url", server.url)
    for local in (str(tmp_path), "owner/model"):
        for settings in (run.settings_for(executor=local), Settings.create(profile="paper", executor=local)):
            assert open_executor(settings).backend == LocalBackend(local)
    assert Settings.create(profile="paper", executor="gpt-4o").base_url == server.url


@pytest.mark.parametrize("name", ["extra_body", "optimizer_extra_body"])
@pytest.mark.parametrize(
    "body",
    [
        {"api_key": SECRET},
        {"virtual_key": SECRET},
        {"sessionToken": SECRET},
        {"provider": {"headers": {"Authorization": SECRET}}},
        {"fallbacks": [{"user": f"sk-{SECRET}"}]},
    ],
)
def test_a_secret_in_the_settings_is_refused_without_being_repeated(name, body):
    with pytest.raises(ScoreFlowError, match=f"{name} seems to hold a secret") as caught:
        Settings.create(**{name: body})
    assert SECRET not in str(caught.value)


def test_ordinary_fields_are_no_secret():
    body = {"prompt_cache_key": "mine", "eos_token": "</s>", "max_tokens": 5, "reasoning": {"effort": "low"}}
    assert json.loads(Settings.create(extra_body=body).extra_body) == body


def test_a_secret_that_is_named_reaches_the_server_and_no_file(server, tmp_path, monkeypatch, capsys):
    options = dict(base_url=server.url, extra_body={"provider": {"api_key": "$MY_KEY"}})
    monkeypatch.delenv("MY_KEY", raising=False)
    with pytest.raises(ScoreFlowError, match=r"names \$MY_KEY, and that environment variable is not set"):
        evaluate("io", tasks=SUMS, **options)
    monkeypatch.setenv("MY_KEY", SECRET)
    run = evaluate("io", tasks=SUMS, **options)
    export(run, tmp_path / "away")
    assert [body["provider"] for body in server.requests] == [{"api_key": SECRET}] * 12
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"$MY_KEY" in written and SECRET.encode() not in written and KEY.encode() not in written

    with pytest.raises(ScoreFlowError, match=r"A stored run would send \$MY_KEY"):
        solve(run.folder, "Twice 6?")
    server.intercept = lambda body: refusal(400, f"{SECRET} has expired.")
    with pytest.raises(ScoreFlowError, match=r"\[key\] has expired"):
        solve(run.folder, "Twice 6?", **options)
    assert SECRET not in capsys.readouterr().out
