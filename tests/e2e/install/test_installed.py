"""The commands as a user has them: from a wheel, outside the checkout."""

import os
import signal
import subprocess
import sys
import sysconfig
import venv

import psutil
import pytest

from tests.checkout import ROOT


@pytest.fixture(scope="module")
def berth(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", f"--python={folder}", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True)
    # A plain path lends the dependencies, but not the editable install that stands beside them.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "berth"


@pytest.fixture
def start(berth, tmp_path):
    started = []

    def start(command):
        options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "text": True}
        started.append(psutil.Popen([berth, command], stdout=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()


def test_crds(start):
    assert start("crds").communicate()[0] == (ROOT / "crds" / "berth.yaml").read_text()


def test_the_demo_comes_out_as_told_and_cleans_up(start, tmp_path):
    demo = start("demo")
    assert "Every step came out as told" in demo.communicate()[0]
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])


def test_the_sandbox_stays_on_loopback_and_leaves_nothing_after_ctrl_c(start, tmp_path):
    sandbox = start("sandbox")
    assert any("Ctrl-C stops it" in line for line in sandbox.stdout)
    children = sandbox.children(recursive=True)
    sockets = [each for child in children for each in child.net_connections()]
    assert len(children) == 5
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    sandbox.send_signal(signal.SIGINT)
    assert sandbox.wait(30) == 0
    assert [child for child in children if child.is_running()] == []
    assert list(tmp_path.iterdir()) == []
