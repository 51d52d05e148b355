"""What a person does on several pages."""

from playwright.sync_api import expect

REFUSED = r"Failed to load resource: .* status of {}"
SERVER_AWAY = r"Failed to load resource: net::ERR_"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def figure(page, name):
    return page.locator("dl > div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def sign_in(page, secret):
    page.get_by_label("API key").fill(secret)
    button(page, "Sign in").click()


def open_chat(page, conversation_id, prefix=""):
    page.goto(f"{prefix}/chat?id={conversation_id}")
    expect(button(page, "Participants")).to_be_visible()


def message_box(page):
    return page.locator("#room-thread").get_by_label("Message", exact=True)


def say(page, text):
    message_box(page).fill(text)
    button(page.locator("#room-thread"), "Send").click()


def reply_of(page, name):
    return page.get_by_role("log").get_by_role("article", name=name, exact=True).last


def csv(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
