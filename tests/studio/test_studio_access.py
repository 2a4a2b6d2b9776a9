import pytest
from fastapi.testclient import TestClient

from showonce import InputError
from showonce.studio import access as access_module
from showonce.studio.access import AccessPolicy
from showonce.studio.app import create_app

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]:8420"}, 200),
        ({"origin": "http://127.0.0.1:8420", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "192.0.2.1:8420"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ],
)
def test_foreign_hosts_and_pages_are_refused(tmp_path, headers, status):
    client = TestClient(create_app(tmp_path), "http://127.0.0.1:8420")
    assert client.get("/api/project", headers=headers).status_code == status


@pytest.mark.parametrize("access", [{"host": "0.0.0.0"}, {"host": ""}, {"names": ("cell",)}, {"token": "short"}])
def test_any_other_address_needs_a_real_token(access):
    with pytest.raises(InputError, match="token"):
        AccessPolicy(**access)


def test_the_token_is_needed_for_everything(tmp_path):
    client = TestClient(create_app(tmp_path, AccessPolicy("0.0.0.0", TOKEN, ("Cell-3",))), "http://cell-3:8420")
    for path in ("/", "/js/main.js", "/openapi.json", "/api/project", f"/api/project?token={TOKEN}", "/?token=ø"):
        assert client.get(path).status_code == 401
    assert client.get("/api/project", headers={"authorization": f"Bearer {TOKEN}0"}).status_code == 401
    assert client.get("/api/project", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
    page = client.get(f"/?token={TOKEN}")
    assert (page.status_code, page.url.query) == (200, b"")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert client.get("/api/project").status_code == 200
    assert (
        client.get("/api/project", headers={"host": "other.example", "cookie": f"showonce_token={TOKEN}"}).status_code
        == 403
    )


def test_nothing_outside_the_project_is_read_written_or_listed(api, project_directory, bracket):
    outside = project_directory.parent / "outside"
    outside.mkdir()
    (outside / "a.png").write_bytes(image := (project_directory / "pictures" / "teach.png").read_bytes())
    (project_directory / "link").symlink_to(outside)
    (project_directory / "pictures" / "link.png").symlink_to(outside / "a.png")
    for outside_path in ("../outside", "..\\outside", str(outside), "link", "C:/outside"):
        replies = [
            api.get("/picture", params={"name": f"{outside_path}/a.png"}),
            api.get("/frames", params={"source": outside_path}),
            api.get("/parts", params={"path": f"{outside_path}/a.part"}),
            api.get("/calibration/points", params={"path": f"{outside_path}/a.csv"}),
            api.post("/motion", params={"reference": f"{outside_path}/a.png"}, content=image),
            api.post("/files", params={"name": "b.png", "folder": outside_path}, content=image),
            api.post("/captures", json={"keep_in": outside_path}),
            api.post("/parts", json={"draft": bracket, "path": f"{outside_path}/b.part"}),
            api.put("/station", json={"mode": "run", "file": f"{outside_path}/station.toml"}),
        ]
        assert {reply.status_code for reply in replies} == {403}
    assert api.get("/picture?name=pictures/link.png").status_code == 403
    assert "link" not in api.get("/project").text + api.get("/frames?source=pictures").text
    assert [path.name for path in outside.iterdir()] == ["a.png"]


def test_a_station_file_cannot_lead_outside_either(api, project_directory, station_text):
    (project_directory / "station.toml").write_text(station_text.replace('"journal"', '"../journal"'))
    assert api.put("/station", json={"mode": "run"}).status_code == 403
    assert not (project_directory.parent / "journal").exists()


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 900, "live#1", "gear.part#0", "gear.part", "pictures"])
def test_invalid_image_name_is_a_client_error(api, name):
    assert api.get("/picture", params={"name": name}).status_code in (400, 404, 409)


@pytest.mark.parametrize("path", ["/files?name=a.png", "/find?part=gear.part", "/teach"])
def test_large_bodies_are_refused_declared_or_not(api, project_directory, monkeypatch, path):
    monkeypatch.setattr(access_module, "_BODY_LIMITS", dict.fromkeys(access_module._BODY_LIMITS, 1000))
    monkeypatch.setattr(access_module, "MAX_JSON_BYTES", 1000)
    before = set(project_directory.rglob("*"))
    for body in (bytes(1001), iter([bytes(600)] * 2)):
        reply = api.post(path, content=body, headers={"content-type": "application/json"})
        assert (reply.status_code, reply.json()["code"]) == (413, "too_large")
    assert set(project_directory.rglob("*")) == before
