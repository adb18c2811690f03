import pytest

from scripts import generate


@pytest.mark.parametrize("name", generate.names())
def test_generated_files_are_current(name):
    files = generate.files(name)
    stale = [
        path.name for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text
    ]
    assert files
    assert not stale, "run `make generate`"
