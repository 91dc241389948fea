import pytest

from .browser import chromium, watched_page


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as tab:
        yield tab
