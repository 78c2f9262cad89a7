"""The other tests run from the checkout, so only this one sees what an installation lacks."""

from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package_and_no_other(tmp_path, monkeypatch):
    backend = pytest.importorskip("hatchling.build")
    monkeypatch.chdir(ROOT)
    with ZipFile(tmp_path / backend.build_wheel(str(tmp_path))) as wheel:
        built = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (path for path in ROOT.glob("voice_context/**/*") if path.is_file())
    ours = [path for path in files if path.suffix != ".pyc" and not path.name.startswith(".")]
    assert built == {path.relative_to(ROOT).as_posix() for path in ours}
