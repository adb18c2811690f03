"""Real Chromium, and what every page must pass in it."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Page, sync_playwright

from tests.support.needs import chromium_program

PHONE, DESKTOP = 360, 1280

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

_FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => channels(colour).slice(0, 3)
    .map((c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  for (const node of document.body.querySelectorAll("*:not(title)")) {
    const words = [...node.childNodes].some((one) => one.nodeType === Node.TEXT_NODE && one.data.trim());
    if (!words || !node.checkVisibility()) continue;
    const style = getComputedStyle(node), name = node.textContent.slice(0, 40);
    const ink = node instanceof SVGElement ? style.fill : style.color;
    const [dark, light] = [luminance(ink), luminance(behind(node))].sort((a, b) => a - b);
    if ((light + 0.05) / (dark + 0.05) < 4.5) faults.push(`too little contrast: ${name}`);
  }
  for (const figure of document.querySelectorAll("figure")) {
    const frame = figure.getBoundingClientRect();
    const ticks = [...figure.querySelectorAll("text:not(.label)")];
    const boxes = ticks.map((text) => text.getBoundingClientRect());
    boxes.forEach((a, n) => {
      const name = ticks[n].textContent;
      if (a.height < 12) faults.push(`too small: ${name}`);
      if (a.left < frame.left || a.right > frame.right) faults.push(`outside its chart: ${name}`);
      const meets = (b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      if (boxes.slice(n + 1).some(meets)) faults.push(`under another label: ${name}`);
    });
  }
  for (const box of document.querySelectorAll(".card, .table, .figures")) {
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`overflows: ${box.innerText.slice(0, 40)}`);
  }
  return faults;
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_program(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@dataclass
class Visit:
    page: Page
    requests: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    """From the console, uncaught errors and dialogs."""

    def text(self):
        return self.page.locator("body").inner_text()

    def faults(self):
        """Return what is wrong with the page at either width, light or dark."""
        found = []
        for width in (PHONE, DESKTOP):
            self.page.set_viewport_size({"width": width, "height": 800})
            for scheme in ("light", "dark"):
                self.page.emulate_media(color_scheme=scheme)
                found += [f"{width} px, {scheme}: {fault}" for fault in self.page.evaluate(_FAULTS)]
        return found + self.complaints


@contextmanager
def visiting(browser, url, *, own_clock=False, **options):
    """Open a page. With `own_clock`, its timers fire only when `page.clock` is moved."""
    with browser.new_context(**options) as context:
        visit = Visit(context.new_page())
        if own_clock:
            visit.page.clock.install()
        context.on("request", lambda request: visit.requests.append(request.url))
        visit.page.on("console", lambda message: visit.complaints.append(message.text))
        visit.page.on("pageerror", lambda error: visit.complaints.append(str(error)))
        visit.page.on("dialog", lambda dialog: (visit.complaints.append(dialog.message), dialog.dismiss()))
        visit.page.goto(url)
        yield visit
