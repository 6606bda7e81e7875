import pytest

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_shows_its_figures_with_no_request_and_fits_the_window(page, finished, width):
    plan, report = finished
    requests = []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"file://{plan.run.root}/report.html")
    assert page.inner_text(".verdict") == report["verdict"]
    assert page.locator("#methods tbody tr").count() == 10
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [scheme for scheme in requests if scheme != "data"] == ["file"]
