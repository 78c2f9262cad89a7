"""A draft's text is not copied from a file whose name says that it is a secret."""

import sys
from pathlib import Path

import pytest

from tests.helpers.files import everything_on_disk
from voice_context import VoiceContext


def saved(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("The walrus sings at dawn.")
    return path


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "secrets" / "project").mkdir(parents=True)  # No name above it counts.
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(folder)
    return folder


def is_copied(project, path):
    with VoiceContext(project / "state") as context:
        context.add_draft("Letter", path=str(path))
        assert [each["name"] for each in context.recent_context()["active_drafts"]] == ["Letter"]
    return b"walrus" in everything_on_disk(project / "state")


@pytest.mark.parametrize(
    "name",
    [
        *[".env", "app/.env.local", "certs/Server.PEM", "passwords.txt", "old/sidecar.json"],
        *["passwords.md", "secrets/my-bank.md"],
        *["~/.ssh/work", "~/.aws/config", "~/.netrc", "~/.kube/config", "../keys/id_ecdsa"],
    ],
)
def test_the_draft_is_recorded_without_its_text(project, name, caplog):
    saved(project / Path(name).expanduser())
    assert not is_copied(project, name)
    assert "No text was copied" in caplog.text and "secret" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
@pytest.mark.parametrize(("link", "target"), [("letter.md", ".env"), (".env", "settings")])
def test_either_end_of_a_link_counts(project, link, target):
    (project / link).symlink_to(saved(project / target))
    assert not is_copied(project, link)


@pytest.mark.parametrize(
    "name",
    [
        "letter.md",
        "reset-password.md",
        "api-keys.rst",
        "src/keys.py",
        ".notes/a.md",
        "../../out/letter",
    ],
)
def test_other_files_are_copied(project, name):
    saved(project / name)
    assert is_copied(project, name)
