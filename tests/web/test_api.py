import io
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from peers import crabsight_process, eventually, free_port, listens
from starlette.testclient import TestClient

import crabsight
from crabsight.core.files import write_file
from crabsight.simulation.videos import write_video
from crabsight.web import installing, jobs, phone
from crabsight.web.guard import Guard
from crabsight.web.serve import application
from crabsight.web.watching import Watch

CHINESE = {"Accept-Language": "zh-CN,zh;q=0.9"}


@contextmanager
def served(home):
    port = free_port()
    with (
        crabsight_process("serve", "--port", port, "--home", home, port=port) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api", trust_env=False, timeout=60) as client,
    ):
        eventually(lambda: client.get("about").is_success)
        yield client, process


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def client(home):
    with served(home) as (client, _):
        yield client


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("video") / "long.mp4", [np.zeros((48, 64, 3), np.uint8)] * 6000
    ).read_bytes()


def start_survey(client, uploads, **options):
    job = client.post("surveys", json=options).json()["id"]
    for name, content in uploads:
        client.put(f"surveys/{job}/files", params={"name": name}, content=content).raise_for_status()
    return job, client.post(f"surveys/{job}/start")


def reaches(client, job, state):
    return eventually(lambda: (described := client.get(f"surveys/{job}").json())["state"] == state and described)


def test_eight_clients_at_once_each_get_their_own_photos_record(client, drawn, detector):
    def ask(photo):
        return client.post("detect?model=bundled", files={"file": (photo.path.name, photo.path.read_bytes())}).json()

    expected = [
        record | {"source": photo.path.name} for photo in drawn for record in crabsight.detect(photo.path, detector)
    ]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, drawn * 3)) == expected * 3


def test_general_is_the_default_model(client):
    assert [model["id"] for model in client.get("models").json()] == ["general", "bundled"]


def test_a_bad_upload_gets_a_plain_message_in_the_users_language(client, drawn):
    cut = {"file": ("蟹.jpg", drawn[0].path.read_bytes()[:3000])}
    english, chinese = (client.post("detect", files=cut, headers=headers) for headers in ({}, CHINESE))
    assert (english.status_code, english.json()["detail"].startswith("蟹.jpg cannot be read")) == (400, True)
    assert chinese.json()["detail"].startswith("无法读取照片 蟹.jpg")


def test_uploads_over_the_limit_are_refused_with_or_without_a_length(client, home):
    def megabytes():
        yield b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
        yield from [bytes(10**6)] * 102

    job = client.post("surveys", json={}).json()["id"]
    answers = [
        client.post("detect", files={"file": bytes(102 * 10**6)}),
        client.post("detect", content=megabytes(), headers={"Content-Type": "multipart/form-data; boundary=x"}),
        client.put(f"surveys/{job}/files?name=a.jpg", content=megabytes()),
    ]
    assert [(answer.status_code, "100 MB" in answer.text) for answer in answers] == [(413, True)] * 3
    assert [path.name for path in (home / "surveys" / job).rglob("*.*")] == ["job.json"]


@pytest.mark.parametrize(
    "name", ["../a.jpg", "/a.jpg", "C:\\a.jpg", "a/../../b.jpg", "NUL.jpg", "a\0.jpg", "x" * 300 + ".jpg"]
)
def test_an_upload_cannot_leave_its_folder(client, name):
    job = client.post("surveys", json={}).json()["id"]
    assert client.put(f"surveys/{job}/files", params={"name": name}, content=b"x").status_code == 400


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, headers):
    assert (
        client.get("models", headers=headers).status_code,
        client.post("surveys", json={}, headers=headers).status_code,
    ) == (403, 403)


def test_the_network_needs_the_token_that_the_qr_code_holds(tmp_path):
    with application(tmp_path, [], Watch(tmp_path, tmp_path), "http://192.0.2.5/?token=key") as app:
        phone = TestClient(Guard(app, "key", "0.0.0.0"), base_url="http://192.0.2.5")
        assert {phone.get(path).status_code for path in ("/", "/api/about", "/?token=wrong", "/?token=蟹")} == {401}
        assert phone.get("/api/models", headers={"Authorization": "Bearer key"}).is_success
        assert phone.get("/?token=key").url == "http://192.0.2.5/"
        assert phone.get("/api/about").json()["qr_code"].startswith("data:image/svg")
        assert phone.get("/api/about", headers={"Host": "evil.example"}).status_code == 403


def test_the_interface_is_documented(client):
    paths = client.get(client.base_url.copy_with(path="/openapi.json")).json()["paths"]
    assert "multipart/form-data" in paths["/api/detect"]["post"]["requestBody"]["content"]


def test_a_batch_goes_on_past_a_broken_photo_and_keeps_photos_of_one_name(client, drawn):
    files = [("image.jpg", drawn[0].path.read_bytes()), ("坏.jpg", b"x"), ("image.jpg", drawn[1].path.read_bytes())]
    job, _ = start_survey(client, files, files=[*(name for name, _ in files), "lost.jpg", "notes.txt"])
    assert reaches(client, job, "done")["totals"]["total"] == 2
    lost, broken, _ = client.get(f"surveys/{job}/result", headers=CHINESE).json()["cautions"]
    assert ("1 个文件未能上传" in lost, "无法读取 坏.jpg" in broken) == (True, True)
    assert client.patch(f"surveys/{job}/crabs/1", json={"label": None}).json()["total"] == 1
    assert client.patch(f"surveys/{job}/crabs/1", json={"label": "tail"}).status_code == 400
    assert len(client.get(f"surveys/{job}/download/crabs.csv").text.splitlines()) == 2
    assert (
        len(zipfile.ZipFile(io.BytesIO(client.get(f"surveys/{job}/download/corrections.zip").content)).namelist()) == 2
    )


def test_jobs_queue_within_a_bound_and_can_be_cancelled(client, long_video):
    started = [start_survey(client, [("long.mp4", long_video)]) for _ in range(jobs.MOST_WAITING + 2)]
    assert [answer.status_code for _, answer in started] == [204] * (jobs.MOST_WAITING + 1) + [429]
    for job, _ in reversed(started[:-1]):
        client.post(f"surveys/{job}/cancel").raise_for_status()
        reaches(client, job, "cancelled")


def test_killing_the_server_loses_no_finished_survey_and_marks_the_interrupted_one(tmp_path, drawn, long_video):
    with served(tmp_path) as (client, process):
        finished, _ = start_survey(client, [("a.jpg", drawn[2].path.read_bytes())], name="早")
        before = reaches(client, finished, "done"), client.get(f"surveys/{finished}/result").json()
        cut_off, _ = start_survey(client, [("long.mp4", long_video)])
        eventually(lambda: client.get(f"surveys/{cut_off}").json().get("progress", {}).get("fraction"))
        process.kill()
    with served(tmp_path) as (client, _):
        interrupted, kept = client.get("surveys").json()
        assert (interrupted["state"], (kept, client.get(f"surveys/{finished}/result").json())) == (
            "interrupted",
            before,
        )
        client.post(f"surveys/{cut_off}/start").raise_for_status()
        reaches(client, cut_off, "running")


def test_without_the_training_extra_it_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(installing, "find_spec", lambda name: None)
    with application(tmp_path, [], Watch(tmp_path, tmp_path), None) as app:
        client = TestClient(app)
        job = client.post("/api/trainings", json={"name": "a"}).json()["id"]
        client.post(f"/api/trainings/{job}/start")
        assert not client.get("/api/about").json()["can_train"]
        assert "PyTorch" in eventually(lambda: client.get(f"/api/trainings/{job}").json().get("reason"))


def test_a_job_of_a_newer_release_says_to_upgrade(client, home):
    name = "20270101-000000-0123abcd"
    write_file(home / "surveys" / name / "job.json", json.dumps({"format_version": jobs.FORMAT_VERSION + 1}))
    assert "Upgrade" in client.get(f"surveys/{name}").text


def test_the_computer_is_closed_to_phones_until_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(phone, "network_addresses", lambda: ["127.0.0.1"])
    with application(tmp_path, [], Watch(tmp_path, tmp_path), None) as app, httpx.Client(trust_env=False) as visitor:
        computer = TestClient(app)
        assert computer.get("/api/about").json()["link"] is None
        link = httpx.URL(computer.post("/api/phone").json()["link"])
        stale = visitor.get(link.copy_with(params={"token": "old"}), headers=CHINESE)
        assert (stale.status_code, stale.headers["content-type"][:9], "二维码" in stale.text) == (
            401,
            "text/html",
            True,
        )
        assert "app.js" in visitor.get(link, follow_redirects=True).text
        computer.delete("/api/phone")
        eventually(lambda: not listens(link.port))


def test_a_training_is_neither_checked_nor_trained_on_half_of_its_files(client, drawn):
    path = f"trainings/{client.post('trainings', json={}).json()['id']}"
    files = {own.name: own.read_bytes() for own in (drawn[0].path, drawn[0].path.with_suffix(".json"))}
    client.post(f"{path}/files", json={name: name for name in files})
    assert "2 files have not arrived" in client.post(f"{path}/check").json()["check"]["obstacle"]["en"]
    client.post(f"{path}/start")
    assert "have not arrived" in eventually(lambda: client.get(path).json().get("reason"))
    for name, content in files.items():
        client.put(f"{path}/files", params={"name": name}, content=content)
    assert client.get(path).json()["check"] is None
    obstacle = client.post(f"{path}/check").json()["check"]["obstacle"]
    assert obstacle["en"] == "Too few animals to set any aside for validation. Add photos of others."


def test_an_upload_goes_on_from_where_it_broke_off(client, home):
    job = client.post("surveys", json={}).json()["id"]

    def put(start, piece):
        where = {"name": "a.mp4", "key": "k", "start": start, "size": 6}
        return client.put(f"surveys/{job}/files", params=where, content=piece).headers["upload-offset"]

    assert [put(0, b"ab"), put(6, b""), put(0, b"ab"), put(2, b"cd")] == ["2", "2", "2", "4"]
    assert client.get(f"surveys/{job}/files").json()["names"] == []
    assert (put(4, b"ef"), (home / "surveys" / job / "uploads/a.mp4").read_bytes()) == ("6", b"abcdef")


def test_a_failed_installation_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(installing, "training_requirements", lambda: ["no-such-thing"])
    (installation := installing.Installation()).start(None)
    assert "下载失败" in eventually(lambda: installation.status.get("reasons"))["zh"]


def test_the_installation_asks_for_the_training_extra_alone():
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in installing.training_requirements()}
    assert ({"torch", "timm", "onnx"} <= names, "pytest" in names) == (True, False)


def test_a_survey_that_is_counted_again_is_no_more_complete(client, drawn):
    job, _ = start_survey(client, [("a.jpg", drawn[0].path.read_bytes())], files=["a.jpg", "lost.jpg"], model="bundled")
    again, _ = start_survey(client, [], survey=job, mode="tank", model="bundled")
    assert reaches(client, again, "done")["totals"]["complete"] is False


def test_a_photo_that_is_removed_takes_its_labels_along(client, drawn):
    path = f"labellings/{client.post('labellings', json={'model': 'bundled'}).json()['id']}"

    def labelled_after(*uploads):
        for name, photo in uploads:
            client.put(f"{path}/files", params={"name": name}, content=photo.path.read_bytes())
        client.post(f"{path}/start")
        eventually(lambda: client.get(path).json()["state"] == "done")
        return sorted(photo["name"] for photo in client.get(f"{path}/photos").json())

    assert labelled_after(("a.jpg", drawn[0]), ("a.jpeg", drawn[1])) == ["a (2).jpeg", "a.jpg"]
    client.delete(f"{path}/files?name=a.jpg")
    assert labelled_after() == ["a (2).jpeg"]
    labelled_after(("a.jpg", drawn[2]))
    assert len(client.get(f"{path}/labels?name=a.jpg").json()["objects"]) == len(drawn[2].objects)


def test_a_second_server_in_one_home_names_the_first(client, home, command):
    assert str(client.base_url.copy_with(path="/")) in command("serve", "--port", 0, "--home", home).stderr
