"""Who may do what, and what the daemon refuses."""

import re
import ssl

import httpx
import pytest

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store import accounts
from furnacewatch.connectors.store.accounts import ROLES, sessions
from furnacewatch.daemon.console import pages
from furnacewatch.daemon.console.accounts import Accounts
from tests.console.plant import API, Site
from tests.servers.process import program, run

PASSWORD, SCRAPE_TOKEN = "correct horse", "s" * 20
# The least role for each POST, by its last word. Every GET is a viewer's.
LEAST = {
    None: "login logout",
    "operator": "acknowledge assign comment shelve unshelve resolve undo rename "
    "maintenance end mode what-if",
    "admin": "reload retrain pin unpin rollback retire",
}
SAMPLES = {"id": "a", "monitor": "wall", "format": "csv", "group": "wall"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def guarded(store_url):
    site = Site(
        store_url, behind_proxy=True, allowed_hosts=["plant.test"], scrape_token=SCRAPE_TOKEN
    )
    Accounts(site.store).add_user("ann", "operator", PASSWORD)
    with site.serving():
        site.queue({"id": "a"})
        yield site


def test_each_role_against_each_route(guarded):
    tokens = {role: Accounts(guarded.store).add_token(role, role) for role in ROLES}
    least = {word: role for role, words in LEAST.items() for word in words.split()}
    paths = guarded.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", it.path) for it in pages.router.routes if it.path != "/login"]
    assert len(routes) > 35
    for method, path in [*routes, ("get", "/metrics")]:
        needed = "viewer" if method == "get" else least[path.rsplit("/", 1)[1]]
        for who, token in {
            **tokens,
            "nobody": None,
            "scraper": SCRAPE_TOKEN,
            "forger": "x",
        }.items():
            answer = guarded.http.request(method, path.format(**SAMPLES), headers=bearer(token))
            if needed is None or (who, path) == ("scraper", "/metrics"):
                allowed = {200, 204, 422}
            elif who not in ROLES:
                allowed = {401 if re.match("/api|/metrics", path) else 303}
            else:
                allowed = {200, 404, 409, 422} if who in ROLES[ROLES.index(needed) :] else {403}
            assert answer.status_code in allowed, (who, method, path)


def test_a_session_ends_with_logout_expiry_and_any_change_to_its_user(guarded):
    def log_in():
        answer = guarded.post("/login", name="ann", password=PASSWORD)
        assert "HttpOnly" in answer.headers["set-cookie"]
        assert guarded.get("/me") == {"name": "ann", "role": "operator"}
        return {"Cookie": answer.headers["set-cookie"].split(";")[0]}

    def expire():
        with guarded.store.write() as connection:
            connection.execute(sessions.update().values(expires=0))

    register = Accounts(guarded.store)
    endings = [
        lambda: guarded.post("/logout"),
        expire,
        lambda: register.set_password("ann", PASSWORD),
        lambda: register.set_role("ann", "operator"),
    ]
    for end in [*endings, lambda: register.remove_user("ann")]:
        cookie = log_in()
        end()
        assert guarded.http.get(f"{API}/me", headers=cookie).status_code == 401


def test_only_a_user_s_latest_sessions_are_kept(site, monkeypatch):
    monkeypatch.setattr(accounts, "SESSIONS_PER_USER", 2)
    with site.store.write() as connection:
        logins = enumerate(["bo", "ann", "ann", "ann"], 1)
        given = [accounts.open_session(connection, name, n * 60_000) for n, name in logins]
        kept = {session.digest for session in connection.execute(sessions.select())}
    assert [accounts.digest(secret) in kept for secret in given] == [True, False, True, True]


def test_failed_logins_are_limited_by_address(guarded):
    def log_in(password, address):
        credentials, via = {"name": "ann", "password": password}, {"X-Forwarded-For": address}
        return guarded.http.post(f"{API}/login", json=credentials, headers=via).status_code

    assert [log_in("wrong", f"claimed-{n}, first") for n in range(6)] == [401] * 5 + [429]
    assert (log_in(PASSWORD, "first"), log_in(PASSWORD, "second")) == (429, 200)


def test_probes_and_scrapes_come_by_any_name(guarded):
    def ask(path, host, token=None):
        return guarded.http.get(path, headers={"Host": host} | bearer(token)).status_code

    assert (ask("/healthz", "pod"), ask("/metrics", "pod", SCRAPE_TOKEN)) == (200, 200)
    assert (ask("/metrics", "pod"), ask("/metrics", "pod", "wrong")) == (403, 401)
    assert (ask("/login", "pod"), ask("/login", "Plant.test:443")) == (403, 200)


def test_another_site_cannot_act_on_loopback(store_url):
    with Site(store_url).serving() as site:
        site.queue({"id": "a"})
        path = f"{API}/inspections/a/acknowledge"
        for foreign in (
            {"Origin": "http://other.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "other.test", "Origin": "http://other.test"},
            {"X-Forwarded-For": "somewhere"},
        ):
            assert site.http.post(path, headers=foreign).status_code == 403, foreign
        assert site.http.get("/", headers={"Host": "other.test"}).status_code == 403
        for large in (b" " * 70_000, iter([b" " * 35_000] * 2)):
            assert site.http.post(path, content=large).status_code == 413
        assert site.get("/inspections/a")["status"] == "open"
        assert site.http.post(path, headers={"Origin": site.url}).status_code == 200
        assert "default-src 'none'" in site.http.get("/").headers["content-security-policy"]


def test_another_address_needs_accounts_and_then_tls(store_url):
    site = Site(store_url, host="0.0.0.0")
    with pytest.raises(InputError, match="no accounts"), site.serving():
        pass
    Accounts(site.store).add_user("ann", "admin", PASSWORD)
    with pytest.raises(InputError, match=r"set http\.tls"), site.serving():
        pass


def test_tls(store_url, tmp_path):
    tls = {"certificate": tmp_path / "certificate.pem", "key": tmp_path / "key.pem"}
    with pytest.raises(InputError, match="No such file"), Site(store_url, tls=tls).serving():
        pass
    run(
        program("openssl", "apt-get install openssl"),
        *("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=plant"),
        *(
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            tls["key"],
            "-out",
            tls["certificate"],
        ),
    )
    site = Site(store_url, tls=tls, require_login=True)
    Accounts(site.store).add_user("ann", "admin", PASSWORD)
    trust = ssl.create_default_context(cafile=tls["certificate"])
    with site.serving(), httpx.Client(verify=trust, trust_env=False, timeout=60) as client:
        answer = client.post(f"{site.url}{API}/login", json={"name": "ann", "password": PASSWORD})
    assert "Secure" in answer.headers["set-cookie"]
