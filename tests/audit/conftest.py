import pytest

from audit.runs import saver_at


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("real_postgres")
    return str(tmp_path / "bot.db")


@pytest.fixture
def saver(url):
    with saver_at(url) as saver:
        yield saver
