import json

from needrate.models import Model
from needrate.registry.rollouts import Rollouts
from support import paper
from support.pipeline import address, event, fetch, wait_for

MARKUP = "<img src=x onerror=document.title=1>"


def with_markup(variant):
    text = paper.model(variant).to_json().replace(b"Battery", MARKUP.encode())
    return Model.from_json(text, "a model with markup in a name")


def start(pipeline, **env):
    return pipeline.start(command="dashboard", wait_for="The dashboard is at", env=env)


def test_the_page_follows_the_system_and_answers_a_typed_profile(pipeline, browser):
    def text(selector):
        return browser.execute_script(
            "return document.querySelector(arguments[0])?.innerText ?? ''", selector
        )

    def rows():
        return browser.find_elements("css selector", "#experts tbody tr:not([hidden])")

    pipeline.registry.publish(with_markup(0))
    pipeline.registry.publish(with_markup(1), activate=False)
    browser.get(address(start(pipeline)))
    assert "No monitor is running" in text("#processes")
    assert "publish 2" in text("#history")

    assert len(rows()) == 8
    browser.find_element("id", "search").send_keys("ONERROR cpu")
    assert 0 < len(rows()) < 7
    assert all(MARKUP in row.text and "CPU" in row.text for row in rows())

    for name, value in {"Age": "M", "CPU": "A", MARKUP: "G", "Video": "superb"}.items():
        browser.find_element("name", f"of:{name}").send_keys(value)
    browser.find_element("css selector", "#profile button").click()
    wait_for(lambda: f"100% for Average: Age = M and CPU = A and {MARKUP} = G" in text("#answer"))
    assert "taken as unknown: Video" in text("#answer")

    Rollouts(pipeline.registry).start(2, None)
    pipeline.start()
    pipeline.start(command="monitor")
    pipeline.produce(event(number, customer_id=number) for number in range(200))
    pipeline.drained(200)
    ratings = (json.dumps({"customer_id": n, "rating": "Good"}).encode() for n in range(200))
    pipeline.produce(ratings, pipeline.feedback)
    wait_for(lambda: browser.find_elements("css selector", "#rollout polygon"))
    wait_for(lambda: "1 and 2" in text("#processes") and "Expertise" in text("#drift"))
    assert "not yet proven" in text("#rollout")

    assert browser.find_elements("css selector", "img") == []
    assert browser.get_log("browser") == []
    loaded = browser.execute_script("return performance.getEntries().map(entry => entry.name)")
    assert all(url.startswith(browser.current_url) for url in loaded if "://" in url)


def test_a_token_guards_the_page_and_trouble_is_shown_in_words(pipeline):
    pipeline.registry.publish(paper.model(), activate=False)
    dashboard = start(pipeline, NEEDRATE_TOKEN="open-sesame")
    assert [fetch(dashboard, path)[0] for path in ("/", "/standing")] == [401, 401]
    status, page = fetch(dashboard, "/", headers={"Authorization": "Bearer open-sesame"})
    assert (status, "needrate activate" in page) == (503, True)


def test_a_wrong_name_is_an_error(pipeline):
    done = pipeline.run("dashboard", "no-such-model")
    assert (done.returncode, 'no model named "no-such-model"' in done.stderr) == (1, True)
