"""A browser under Playwright, and what a user does on the web page.

The browser is Debian's Chromium. If REPRISE_FIREFOX names an installed Firefox, as in REPRISE_FIREFOX=firefox-esr, it
is that instead, which Playwright then drives through WebDriver BiDi. docs/page.md names the Playwright that this needs.
"""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, BrowserType, Locator, Page, expect, sync_playwright

from ..harness import CHAT, PATIENCE_S, ROOT, wait_until

UNPACKED = ROOT / ".deps/chromium"
# The browser finds this name at 127.0.0.1, but treats its pages as it does those of another machine.
LAN_NAME = "llm.test"
FIREFOX = os.environ.get("REPRISE_FIREFOX")
DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 340, "height": 640}


def unpacked_environment(folder: Path) -> dict[str, str]:
    """Gives the unpacked browser its fonts, and the libraries that the system lacks. The C library must not change."""
    platform = sysconfig.get_config_var("MULTIARCH")
    ldconfig = shutil.which("ldconfig", path=f"{os.environ['PATH']}:/sbin")
    present = subprocess.run([ldconfig, "--print-cache"], capture_output=True, text=True, check=True).stdout.split()
    for libraries in (UNPACKED / "lib" / platform, UNPACKED / "usr/lib" / platform):
        for library in (*libraries.glob("*.so*"), *libraries.glob("pulseaudio/*.so")):
            if library.name not in present and not (folder / library.name).is_symlink():
                (folder / library.name).symlink_to(library)
    fonts = folder / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{UNPACKED}/usr/share/fonts</dir><cachedir>{folder}</cachedir>"
        f"<include>{UNPACKED}/usr/share/fontconfig/conf.avail/60-latin.conf</include>"
        f"<include>{UNPACKED}/usr/share/fontconfig/conf.avail/49-sansserif.conf</include></fontconfig>"
    )
    return {"LD_LIBRARY_PATH": str(folder), "FONTCONFIG_FILE": str(fonts)}


def launch_chromium(kind: BrowserType, folder: Path) -> Browser:
    """The one on the PATH, or else the one that scripts/test unpacks."""
    installed = shutil.which("chromium")
    program = installed or UNPACKED / "usr/lib/chromium/chromium"
    assert Path(program).exists(), "install chromium, or run scripts/unpack chromium"
    environment = {**os.environ, **({} if installed else unpacked_environment(folder))}
    # The browser's own services must find no host.
    hosts = f"MAP localhost 127.0.0.1, MAP {LAN_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = ["--disable-gpu", "--no-proxy-server", f"--host-resolver-rules={hosts}"]
    return kind.launch(executable_path=program, env=environment, args=flags)


@functools.cache
def firefox_downloads() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def launch_firefox(kind: BrowserType, is_phone: bool = False) -> Browser:
    program = shutil.which(FIREFOX)
    assert program, f"REPRISE_FIREFOX names {FIREFOX}, which is not a program"
    settings = {
        "network.dns.localDomains": LAN_NAME,
        "network.dns.disabled": True,  # The browser's own services must find no host.
        "network.proxy.type": 0,
        # These are bits: 1 is a coarse pointer, 2 a fine one, and 4 one that can hover.
        "ui.primaryPointerCapabilities": 1 if is_phone else 6,
    }
    return kind.launch(
        channel="moz-firefox",
        executable_path=program,
        firefox_user_prefs=settings,
        downloads_path=firefox_downloads().name,
    )


@contextlib.contextmanager
def running_browser(folder: Path) -> Iterator[Browser]:
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield launch_firefox(playwright.firefox) if FIREFOX else launch_chromium(playwright.chromium, folder)


@contextlib.contextmanager
def watched_page(browser: Browser, **options: object) -> Iterator[Page]:
    """A tab with empty storage. In it and in the tabs that its context opens later, a script's error, a breach of the
    page's policy or a request elsewhere is a failure."""
    faults = []

    def check_request(request):
        own = ("http://127.0.0.1:", "http://localhost:", f"http://{LAN_NAME}:", "data:", "blob:")
        if not request.url.startswith(own):
            faults.append(request.url)

    def check_message(message):
        if "Content Security Policy" in message.text.replace("-", " "):
            faults.append(message.text)

    with browser.new_context(**{"viewport": DESKTOP, "timezone_id": "UTC", **options}) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.on("weberror", lambda failure: faults.append(failure.error))
        context.on("request", check_request)
        context.on("console", check_message)
        # Firefox does not pass on what it writes to the console about a breach.
        context.add_init_script(
            "addEventListener('securitypolicyviolation', (breach) => "
            "console.error('Content Security Policy:', breach.effectiveDirective, breach.blockedURI))"
        )
        yield context.new_page()
    assert faults == []


@contextlib.contextmanager
def watched_phone(browser: Browser) -> Iterator[Page]:
    """Firefox takes the kind of pointer from its settings, so for a phone it is started again."""
    if FIREFOX:
        with launch_firefox(browser.browser_type, is_phone=True) as phone, watched_page(phone, viewport=PHONE) as page:
            yield page
    else:
        with watched_page(browser, viewport=PHONE, is_mobile=True, has_touch=True) as page:
            yield page


def visit(page: Page, address: str) -> None:
    page.goto(address)
    expect(page.get_by_role("combobox", name="Model")).to_be_visible()


def another_tab(page: Page, address: str | None = None) -> Page:
    tab = page.context.new_page()
    visit(tab, address or page.url)
    return tab


def reload(page: Page) -> None:
    page.reload()
    expect(page.get_by_role("combobox", name="Model")).to_be_visible()


def give_key(page: Page, key: str) -> None:
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").press("Enter")
    expect(page.get_by_role("combobox", name="Model")).to_be_visible()


def forget_key(page: Page) -> None:
    button(page, "Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def composer(page: Page) -> Locator:
    return page.get_by_role("textbox", name="Message", exact=True)


def editor(page: Page) -> Locator:
    return page.get_by_label("Edited message")


def listed(page: Page) -> Locator:
    """The links of the chats that are not deleted."""
    return page.locator("#chat-list a")


def questions(page: Page) -> Locator:
    return page.locator(".bubble")


def answers(page: Page) -> Locator:
    """The replies without their reasoning."""
    return page.locator(".reply > .markdown")


def send(page: Page, text: str) -> None:
    composer(page).fill(text)
    composer(page).press("Enter")


def ask(page: Page, text: str) -> Locator:
    """Sends a message, and returns the reply once it has ended."""
    reply = page.locator(".reply").nth(page.locator(".reply").count())
    send(page, text)
    expect(reply.locator("footer")).to_be_visible()
    return reply


def attach(page: Page, files: dict[str, bytes]) -> None:
    chosen = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
    page.locator("#files").set_input_files(chosen)
    for name in files:
        expect(button(page, f"Remove {name}")).to_be_visible()


def pasted(page: Page) -> str:
    """What the clipboard holds. It is left in the composer."""
    composer(page).fill("")
    composer(page).press("Control+v")
    expect(composer(page)).not_to_have_value("")
    return composer(page).input_value()


def exported(page: Page, label: str) -> tuple[str, str]:
    """The name and the text of the file that this button saves."""
    if FIREFOX:  # Playwright does not report its downloads of a blob.
        folder = Path(firefox_downloads().name)
        button(page, label).click()
        # An empty file holds the name until the whole one takes its place.
        wait_until(lambda: any(file.suffix != ".part" and file.stat().st_size for file in folder.iterdir()))
        (file,) = folder.iterdir()
        text = file.read_text()
        file.unlink()
        return file.name, text
    with page.expect_download() as saving:
        button(page, label).click()
    return saving.value.suggested_filename, Path(saving.value.path()).read_text()


def stored(page: Page) -> str:
    """All that the browser holds for the page, as text. It waits for the writes before it."""
    return page.evaluate(
        """async () => {
            const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
            const store = (await done(indexedDB.open("reprise /"))).transaction("values").objectStore("values");
            const all = await Promise.all([done(store.getAllKeys()), done(store.getAll())]);
            const spell = (_, value) => (value instanceof Uint8Array ? new TextDecoder().decode(value) : value);
            const more = [{...localStorage}, {...sessionStorage}, document.body.textContent, document.title];
            return JSON.stringify([all, more], spell);
        }"""
    )


class Requests:
    """The chat requests of a tab, since it was last loaded."""

    RECORD = f"""
        const plainFetch = fetch;
        window.chatBodies = [];
        window.fetch = (path, options) => {{
            if (`/${{path}}` === "{CHAT}") chatBodies.push(options.body);
            return plainFetch(path, options);
        }};"""

    def __init__(self, page: Page) -> None:
        self._page = page
        page.context.add_init_script(f"{{{self.RECORD}}}")

    def bodies(self) -> list[dict]:
        return [json.loads(body) for body in self._page.evaluate("chatBodies")]

    def last_said(self) -> list:
        return [message["content"] for message in self.bodies()[-1]["messages"]]


def is_too_wide(page: Page) -> bool:
    """Whether the page or its view scrolls sideways."""
    frames = page.locator("html, main, #scroller")
    return frames.evaluate_all("frames => frames.some((frame) => frame.scrollWidth > frame.clientWidth)")
