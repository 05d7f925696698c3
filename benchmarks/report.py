"""The report's cost: the time to make it, its size, and the time that Chromium takes to open it.

python -m benchmarks.report
"""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import CDPSession, sync_playwright

import hybrid_model_learning as hml
from hybrid_model_learning.pipeline.digests import digests_of
from hybrid_model_learning.pipeline.result_files import report_of
from hybrid_model_learning.pipeline.summary import summarise
from hybrid_model_learning.simulation.rovers import Rover

# Six wheels: the rate in Hz, the minutes in all, and the number of logs.
CASES = ((50.0, 30, 1), (100.0, 60, 1), (50.0, 300, 300))


def analysed(rate: float, minutes: int, logs: int) -> "hml.Result":
    run = hml.simulate("mixed", rover=Rover(rate=rate), duration=60 * min(minutes, 60))
    ten_minutes, length = slice(round(600 * rate)), round(60 * rate * minutes / logs)
    model = hml.learn(
        current=run.current[ten_minutes], velocity=run.velocity[ten_minutes], period=run.period
    ).model
    starts = [log * length % len(run.time) for log in range(logs)]
    current, velocity = ([x[s : s + length] for s in starts] for x in (run.current, run.velocity))
    return hml.estimate(model, current=current, velocity=velocity)


def cpu_seconds(tools: CDPSession) -> float:
    """Of all the browser's processes. Unlike the clock, it holds on a busy machine."""
    return sum(each["cpuTime"] for each in tools.send("SystemInfo.getProcessInfo")["processInfo"])


def main() -> None:
    print("six wheels                     events  made (CPU)     size   opened  its CPU")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, tools = browser.new_page(), browser.new_browser_cdp_session()
        for rate, minutes, logs in CASES:
            result, path = analysed(rate, minutes, logs), Path(folder) / f"{minutes}.html"
            start = time.process_time()
            digests = digests_of(result)
            size = path.write_bytes(report_of(result.model, summarise(result, digests), digests))
            made = time.process_time() - start

            page.goto("about:blank")
            page.wait_for_timeout(3000)  # The browser is still busy with its own start.
            before = cpu_seconds(tools)
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            opened = time.perf_counter() - start
            used = cpu_seconds(tools) - before
            events = page.evaluate("allEvents.length")
            print(
                f"{minutes:>3} min at {rate:3.0f} Hz, {logs:>3} logs {events:>9}"
                f" {made:9.2f} s {size / 1e6:5.1f} MB {opened:6.2f} s {used:6.2f} s"
            )


if __name__ == "__main__":
    main()
