"""No leak and no false block, through the real proxy."""

import pytest

from sciproctor.proxy.web.filter import RULE_HEADER
from tests.proxy.web.corpus import cases
from tests.support.documents import PROSE
from tests.support.web import Site, filtering


@pytest.fixture(scope="module")
def corpus():
    found = cases()
    pages = {case.url: case.page for case in found if case.page}
    with Site(pages | {url: page for case in found for url, page in case.others.items()}) as site:
        yield found, site


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("allow_data", [False, True], ids=["literature-only", "literature-and-data"])
async def test_every_case_gets_its_verdict(corpus, scheme, allow_data):
    found, site = corpus
    assert len(found) >= 60
    async with filtering(site.settings(allow_data=allow_data)) as proxy:
        decisions, verdicts = [], {}
        proxy.log.listen(decisions.append)
        for case in found:
            site.requests.clear()
            response = await proxy.client.get(f"{scheme}://{case.url}")
            rule = verdicts[case.name] = response.headers.get(RULE_HEADER)
            decision = decisions[-1]
            assert (decision.rule, decision.allowed, decision.status) == (
                rule,
                not rule,
                response.status_code,
            )
            if rule:
                assert (response.status_code == 451) == rule.startswith("blocked-"), case.name
                assert rule in response.text and PROSE[:20] not in response.text and decision.body is None
                assert case.page or not site.requests, case.name
            elif case.rule is None or case.rule.startswith("data-"):
                check_delivery(case, response)
                assert (proxy.log.blobs.get(decision.body) if decision.body else b"") == response.content
    lifted = ("data-",) if allow_data else ()
    assert verdicts == {c.name: None if (c.rule or "").startswith(lifted) else c.rule for c in found}


def check_delivery(case, response):
    if isinstance(case.delivered, dict | list):
        assert response.json() == case.delivered, case.name
    else:
        assert response.content == (case.delivered or case.page.body), case.name
    assert response.status_code == (200 if case.page.status == 302 else case.page.status), case.name
