import pytest
from playwright.sync_api import sync_playwright

from tests.support.environment import program


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))
