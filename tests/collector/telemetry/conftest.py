import pytest

from tests.support.machine import FakeDriver


@pytest.fixture
def driver(tmp_path, monkeypatch):
    fake = FakeDriver(tmp_path / "driver")
    for name, value in fake.environment.items():
        monkeypatch.setenv(name, value)
    return fake
