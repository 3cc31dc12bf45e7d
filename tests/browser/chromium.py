"""Drives headless Chromium over its DevTools pipe."""

import base64
import fcntl
import json
import os
import select
import shutil
import subprocess

KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
}
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot start as root otherwise, and it opens only our own pages
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Chromium:
    """One tab. `problems` holds its errors, and `requests` all that it tried to load."""

    def __init__(self, profile):
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        assert program, "Chromium is not installed; scripts/test browser does that"
        (commands, self.commands), (self.replies, replies) = os.pipe(), os.pipe()

        def connect():
            high = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (commands, replies)]
            os.dup2(high[0], 3)
            os.dup2(high[1], 4)

        self.log = profile / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [program, *FLAGS, f"--user-data-dir={profile}"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=connect,
                close_fds=False,
            )
        os.close(commands)
        os.close(replies)
        self.buffer, self.count, self.session = b"", 0, {}
        self.problems, self.requests, self.loaded = [], [], False
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ["Page", "Runtime", "Log", "Network", "Performance"]:
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def receive(self):
        while b"\0" not in self.buffer:
            assert select.select([self.replies], [], [], 120)[0], "Chromium does not answer"
            chunk = os.read(self.replies, 1 << 20)
            assert chunk, f"Chromium ended: {self.log.read_text()}"
            self.buffer += chunk
        text, _, self.buffer = self.buffer.partition(b"\0")
        message = json.loads(text)
        event, params = message.get("method"), message.get("params")
        if event in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.problems.append(params)
        elif event == "Network.requestWillBeSent":
            self.requests.append(params["request"]["url"])
        self.loaded |= event == "Page.loadEventFired"
        return message

    def call(self, method, **params):
        self.count += 1
        request = {"id": self.count, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.count:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, fragment="", scheme="light", width=1280):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        theme = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[theme])
        for url in ["about:blank", path.as_uri() + fragment]:
            self.loaded, self.requests = False, []
            self.call("Page.navigate", url=url)
            while not self.loaded:
                self.receive()

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, of="node.textContent"):
        """An expression's value for each node that matches."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {of})")

    def click(self, selector, text=""):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.evaluate(f"{nodes}.find((n) => n.textContent.includes({json.dumps(text)})).click()")

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self, path, most=2400):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = size | {"height": min(size["height"], most), "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))

    def close(self):
        os.close(self.commands)  # it ends when its pipe does
        try:
            self.process.wait(timeout=20)
        except subprocess.TimeoutExpired:
            self.process.kill()
        os.close(self.replies)
