"""./dev on a machine with no package manager, with a stand-in release on loopback."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest
from jobs import ROOT, Job

# Makes an "environment" that holds one program, and a Python whose venvs have only an idle pip.
MICROMAMBA = b"""#!/bin/sh
echo "noise on standard output"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"
printf '#!/bin/sh\\necho "hello $1"\\n' > "$2/bin/greet"
printf '#!/bin/sh\\nmkdir -p "$5/bin"\\n' > "$2/bin/python"
echo "echo '#!/bin/sh' > \\$5/bin/pip; chmod +x \\$5/bin/pip" >> "$2/bin/python"
chmod +x "$2/bin/greet" "$2/bin/python"
"""
TOOLS = ["bash", "chmod", "dirname", "flock", "mkdir", "mv", "rm", "sha256sum", "touch", "uname"]


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "release"
    folder.mkdir()
    (folder / "micromamba-linux-64").write_bytes(MICROMAMBA)
    (folder / "micromamba-linux-64.sha256").write_text(hashlib.sha256(MICROMAMBA).hexdigest())
    return folder


@pytest.fixture(params=["curl", "wget"])
def dev(request, tmp_path, release):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    (tmp_path / "bin").mkdir()
    for tool in [*TOOLS, request.param]:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {
            "PATH": str(tmp_path / "bin"),
            "HOME": str(tmp_path),
            "STINT_MICROMAMBA_RELEASE": f"http://127.0.0.1:{server.server_port}",
        }
        yield lambda *words: subprocess.run(
            [ROOT / "dev", *words], env=env, capture_output=True, text=True
        )
        server.shutdown()


def test_it_downloads_micromamba_once_and_prints_nothing_of_its_own(dev):
    first, second = dev("run", "greet", "$a b"), dev("run", "greet", "c")
    assert (first.returncode, first.stdout) == (0, "hello $a b\n")
    assert "downloading" in first.stderr
    assert (second.stdout, second.stderr) == ("hello c\n", "")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (
            lambda folder: (folder / "micromamba-linux-64").write_bytes(MICROMAMBA + b"#"),
            "the release publishes",
        ),
        (lambda folder: (folder / "micromamba-linux-64.sha256").unlink(), "download failed"),
    ],
    ids=["wrong checksum", "no checksum"],
)
def test_an_unchecked_download_is_never_run_or_kept(dev, release, tmp_path, spoil, said):
    spoil(release)
    result = dev("run", "greet")
    assert result.returncode == 1
    assert said in result.stderr
    assert "noise" not in result.stderr
    assert [path.name for path in (tmp_path / ".cache" / "stint").iterdir()] == ["lock"]


def test_the_demo_ends_with_equal_checksums():
    lines = Job(["python", ROOT / "examples" / "demo.py"]).expect(0).output.splitlines()
    first, second = (line.split()[0] for line in lines[-3:-1])
    assert first == second
    assert len(first) == 64
