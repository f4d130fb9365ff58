"""Playwright is imported late, because the tests of the HTTP interface also run where there is no browser."""

from contextlib import closing

import pytest


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    from browser import Site

    with closing(Site(tmp_path_factory.mktemp("site")).start()) as site:
        yield site


@pytest.fixture
def page(site):
    from browser import opened

    with opened(site) as page:
        yield page
