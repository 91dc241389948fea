"""Debian's Chromium under Playwright, and what a user does on the web page."""

import contextlib
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from ..harness import PATIENCE_S, ROOT

UNPACKED = ROOT / ".deps/chromium"
# The browser finds this name at 127.0.0.1, but treats its pages as it does those of another machine.
LAN_NAME = "llm.test"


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


@contextlib.contextmanager
def chromium(folder: Path) -> Iterator[Browser]:
    """The one on the PATH, or else the one that scripts/test unpacks."""
    installed = shutil.which("chromium")
    program = installed or UNPACKED / "usr/lib/chromium/chromium"
    assert Path(program).exists(), "install chromium, or run scripts/unpack chromium"
    environment = {**os.environ, **({} if installed else unpacked_environment(folder))}
    # The browser's own services must find no host.
    hosts = f"MAP localhost 127.0.0.1, MAP {LAN_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = ["--disable-gpu", "--no-proxy-server", f"--host-resolver-rules={hosts}"]
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, env=environment, args=flags)


@contextlib.contextmanager
def watched_page(browser: Browser) -> Iterator[Page]:
    """A tab with empty storage. A script's error, a breach of the page's policy or a request elsewhere is a failure."""
    faults = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "http://localhost:", f"http://{LAN_NAME}:", "data:")):
            faults.append(request.url)

    def check_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1200, "height": 800}, timezone_id="UTC") as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", check_request)
        page.on("console", check_message)
        yield page
    assert faults == []


def visit(page: Page, address: str) -> None:
    page.goto(address)
    expect(page.get_by_role("combobox", name="Model")).to_be_visible()


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def composer(page: Page) -> Locator:
    return page.get_by_role("textbox", name="Message", exact=True)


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


def is_too_wide(page: Page) -> bool:
    """Whether the page or its view scrolls sideways."""
    frames = page.locator("html, main, #scroller")
    return frames.evaluate_all("frames => frames.some((frame) => frame.scrollWidth > frame.clientWidth)")
