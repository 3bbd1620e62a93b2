import pytest
from playwright.sync_api import sync_playwright

from tests.service.web.browsing import visiting
from tests.support.environment import program


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser, api):
    with visiting(browser, api.base_url) as page:
        yield page
