import pytest

from tests.e2e.faulty_negative import KERNEL


@pytest.fixture
def kernel(tmp_path):
    return lambda when, fault: (tmp_path / "mine.py").write_text(KERNEL.format(when=when, fault=fault))
