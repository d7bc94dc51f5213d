"""`gridnet cp` over each adaptor."""

import http.server
import os
import random
import threading
from functools import partial
from pathlib import Path

import pytest

from gridnet.deploy.copying.copy import copy
from gridnet.deploy.copying.location import Location
from gridnet.deploy.errors import DeployError

pytestmark = pytest.mark.timeout(600)

TREE = {
    "plain": random.Random(1).randbytes(3_000_000),
    'sub folder/it\'s "$(x)" [é]*!\\': b"awkward",
    "sub folder/.hidden": b"",
    "-rf": b"no option",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def read(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a b", ("file", "", "a b")),
        ("./a:b", ("file", "", "./a:b")),
        ("file:///a%20b", ("file", "", "/a b")),
        ("das:", ("site", "das", ".")),
        ("me@das:~/a", ("site", "me@das", "a")),
        ("SSH://das:22/~/a", ("ssh", "das:22", "a")),
        ("gridnet://das/a", ("gridnet", "das", "/a")),
        ("https://host/a?b=c", ("https", "host", "https://host/a?b=c")),
    ],
)
def test_locations(text, parts):
    assert Location.parse(text) == parts


@pytest.mark.parametrize(
    ("sources", "destination", "added"),
    [
        (["s/a"], "d/new", {"new": b"A"}),
        (["s/a"], "d", {"a": b"A"}),
        (["s/a"], "d/new/", {"new/a": b"A"}),
        (["s/a"], "d/s/old", {"s/old": b"A"}),
        (["s"], "d", {"s/a": b"A", "s/t/b": b"B"}),
        (["s/"], "d/new", {"new/a": b"A", "new/t/b": b"B"}),
        (["s/."], "d", {"a": b"A", "t/b": b"B"}),
        (["s/a", "s/t/b"], "d/new", {"new/a": b"A", "new/b": b"B"}),
    ],
)
def test_things_land_where_cp_puts_them(here, sources, destination, added):
    write(here, {"s/a": b"A", "s/t/b": b"B", "d/s/old": b"old"})
    copy(sources, destination)
    assert read(here / "d") == {"s/old": b"old"} | added


@pytest.mark.parametrize(
    ("sources", "destination", "cause"),
    [
        (["absent"], "d", "no such file"),
        (["s/a"], "absent/a", "there is no folder"),
        (["s/t"], "d/s/a", "a file and a folder"),
        (["s/a", "d/s/a"], "d", "two sources"),
        (["s"], "d", "dangling"),
        (["nonsense://x"], "d", "not known"),
    ],
)
def test_a_failed_copy_changes_nothing(here, sources, destination, cause):
    write(here, {"s/a": b"new", "s/t/b": b"B", "d/s/a": b"old"})
    (here / "s/dangling").symlink_to("nowhere")
    before = read(here), sorted(here.rglob("*"))
    with pytest.raises(DeployError, match=cause):
        copy(sources, destination)
    assert (read(here), sorted(here.rglob("*"))) == before


def test_thousands_of_names_and_any_bytes_in_them(here):
    files = {f"{'n' * 50}{number}": b"%d" % number for number in range(1000)} | {os.fsdecode(b"\xff\n"): b"x"}
    write(here / "s", files)
    copy([f"s/{name}" for name in files], "d")
    assert read(here / "d") == files


def test_a_backslash_in_a_name_is_no_escape(here):
    write(here / "s", files := {"a\\tb": b"1", "c\\\\d": b"2"})
    copy([f"s/{name}" for name in files], "d")
    assert read(here / "d") == files


def test_a_private_file_stays_private_when_it_is_replaced(here):
    write(here, {"new": b"new", "private": b"old"})
    (here / "new").chmod(0o644)
    (here / "private").chmod(0o600)
    copy(["new"], "private")
    assert (read(here)["private"], (here / "private").stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("destination", ["local:~/d/", "desk:~/d/", "desk:d/"])
def test_this_machine_has_a_home_folder_like_any_site(here, tmp_path, monkeypatch, destination):
    write(tmp_path, {"here/a": b"A", "own-grid/sites.toml": b'[desk]\nhost = "local"'})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GRIDNET_HOME", str(tmp_path / "own-grid"))
    copy(["a"], destination)
    assert read(here) == read(tmp_path / "d") == {"a": b"A"}


def test_a_folder_can_be_copied_into_itself(here):
    write(here, {"s/a": b"A"})
    copy(["s"], "s")
    assert read(here) == {"s/a": b"A", "s/s/a": b"A"}


class Uploads(http.server.SimpleHTTPRequestHandler):
    def do_PUT(self):
        write(
            Path(self.directory),
            {self.translate_path(self.path): self.rfile.read(int(self.headers["Content-Length"]))},
        )
        self.send_response(201)
        self.end_headers()

    def do_GET(self):
        if self.path != "/cut":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "100")
        self.end_headers()
        return self.wfile.write(b"half")


def test_http(here):
    write(here / "tree", TREE)
    handler = partial(Uploads, directory=here / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            copy(["tree"], f"{url}/")
            assert read(here / "served/tree") == TREE
            copy([f"{url}/tree/plain?version=2", f"{url}/tree/sub%20folder/.hidden"], "got")
            for path, cause in ("absent", "no such file"), ("cut", "not completed"):
                with pytest.raises(DeployError, match=cause):
                    copy([f"{url}/{path}"], "got/plain")
        finally:
            server.shutdown()
    assert read(here / "got") == {"plain": TREE["plain"], ".hidden": b""}


@pytest.fixture(scope="module")
def world(shared_world):
    world = shared_world
    for name in "one", "two", "plain":
        (world.add(name) / ".bashrc").write_text("echo Welcome\n")
    world.add(
        "dtn", sshd=["Subsystem=sftp internal-sftp", f"ForceCommand=internal-sftp -d {world.folder}/dtn"]
    )
    world.gridnet("up one two")
    write(world.desk / "my tree", TREE)
    return world


@pytest.mark.parametrize(
    ("place", "home", "adaptor"),
    [
        ("one:", "one", "ssh"),
        ("gridnet://two/~/", "two", "grid"),
        ("plain:", "plain", "ssh"),
        ("dtn:", "dtn", "sftp"),
    ],
)
def test_there_and_back(world, place, home, adaptor):
    there = world.gridnet("cp -v 'my tree'", f"{place}a copy")
    assert read(world.folder / home / "a copy") == TREE
    back = world.gridnet("cp -v", f"{place}a copy", f"back-{home}/")
    assert read(world.desk / f"back-{home}/a copy") == TREE
    assert there.stderr.endswith(f": {adaptor}\n") and f"a copy: {adaptor}\n" in back.stderr


@pytest.mark.parametrize(("target", "adaptor"), [("two", "site to site"), ("plain", "ssh"), ("dtn", "sftp")])
def test_from_one_remote_to_another(world, target, adaptor):
    write(world.folder / "one/100% out", {"a.txt": b"A", "b c.txt": b"B", "d.log": b""})
    done = world.gridnet("cp -v 'one:100% out/*.txt'", f"{target}:texts")
    assert read(world.folder / target / "texts") == {"a.txt": b"A", "b c.txt": b"B"}
    assert done.stderr.endswith(f": {adaptor}\n")


def test_a_job_with_no_login_copies_to_another_site(world):
    world.gridnet("run one -- sh -c 'echo result >r && gridnet cp r two:from-job'")
    assert (world.folder / "two/from-job").read_text() == "result\n"


def test_every_failure_is_listed_when_no_adaptor_works(world):
    world.lab.host("deaf")
    lines = world.refusal("cp deaf:file .").splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == ["grid", "ssh", "sftp"]
    assert "Connection refused" in lines[2]
