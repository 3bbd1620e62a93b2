"""What the service says of itself."""

import re


def test_it_is_alive_and_ready(api):
    assert api.get("/health").json() == api.get("/ready").json() == {"status": "ok"}


def test_the_docs_page_loads_nothing_from_elsewhere(api):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(addresses) >= 2
    for address in addresses:
        assert re.match(r"/\w", address)
        assert api.get(address).status_code == 200


def test_every_request_and_reply_is_typed(api):
    description = api.get("/openapi.json")
    known = description.json()["components"]["schemas"]
    assert set(re.findall(r'#/components/schemas/([^"]+)', description.text)) <= known.keys()
    for path, operations in description.json()["paths"].items():
        for operation in operations.values():
            replies = operation["responses"]
            assert "application/problem+json" in replies["4XX"]["content"], path
            for body in (*replies.values(), operation.get("requestBody", {})):
                if (content := body.get("content", {}).get("application/json")) is not None:
                    assert content.get("schema"), path


def test_the_example_request_runs(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    for example in schemas["FitRequest"]["examples"]:
        job = api.post("/fit?wait=300", json=example).json()
        assert (job["status"], job["converged"]) == ("succeeded", True)
