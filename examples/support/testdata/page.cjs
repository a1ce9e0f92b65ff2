// Uses the page as a customer would. page_test.go runs the service.
const assert = require("node:assert/strict");
const { chromium } = require(require.resolve("playwright-core", { paths: [process.env.NANOAGENT_NODE_DIR] }));

const url = process.argv[2];
const markup = `<img src=x onerror="document.title='ran'"><b>bold</b> &amp;`;
const problems = [];

async function visit(browser) {
  const page = await browser.newPage({ viewport: { width: 860, height: 680 }, deviceScaleFactor: 1.5 });
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (err) => problems.push(err.message));
  await page.goto(url);
  await see(page, "#state", "Online");
  return page;
}

const see = (page, selector, hasText) => page.locator(selector, { hasText }).last().waitFor();
const click = (page, name) => page.getByRole("button", { name }).click();
const answered = (page, text) => see(page, ".assistant:not(.draft)", text);

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

async function startOver(page) {
  await click(page, "New conversation");
  await see(page, "#welcome", "How can we help?");
}

async function refunds(page) {
  await click(page, "Where are my orders?");
  await see(page, ".call[data-state=done]", "list_orders");
  await answered(page, "Trail kettle, $34.50, delivered");
  await say(page, "Please refund A-1002, the lid arrived cracked.");
  await see(page, "#state", "Waiting for your approval");
  if (process.env.NANOAGENT_SCREENSHOT) await page.screenshot({ path: process.env.NANOAGENT_SCREENSHOT });

  const before = await page.locator("#log").innerText();
  await page.reload();
  await see(page, "#state", "Waiting for your approval");
  assert.equal(await page.locator("#log").innerText(), before);
  await click(page, "Approve");
  await answered(page, "Refunded $34.50");

  await say(page, "Refund A-1001 \u202e" + markup);
  await see(page, ".call[data-state=waiting] dd", "\\u{202e}" + markup);
  await click(page, "Decline");
  await answered(page, "I have not refunded it");
  await say(page, "And my orders now?");
  await answered(page, /\$249.00, delivered\s.*\$34.50, refunded/);
  assert.equal(await page.locator(".actions").count(), 0);
}

async function textStaysText(page) {
  await say(page, markup);
  await answered(page, markup);
  await say(page, "hang " + markup);
  await see(page, ".draft", markup); // the reply never ends, so this was streamed
  assert.equal(await page.locator("#log img, #log b").count(), 0);
  assert.equal(await page.title(), "Fernway support");
  await click(page, "Stop");
  await see(page, ".note", "Stopped");
  assert.equal(await page.locator(".draft").count(), 0);
}

async function failure(page) {
  await startOver(page);
  await say(page, "fail once");
  await click(page, "Try again");
  await answered(page, "fail once");
  assert.equal(await page.locator(".user").count(), 1);
}

async function memory(page, stranger) {
  await startOver(page);
  await click(page, "Remember that");
  await answered(page, "Noted");
  await startOver(page);
  await click(page, "about me");
  await answered(page, "I prefer email");

  await stranger.goto(page.url()); // the same session id, and another customer
  await click(stranger, "about me");
  await answered(stranger, "Nothing yet");
  assert.equal(await stranger.locator(".user").count(), 1);
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.NANOAGENT_CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await visit(browser);
    await refunds(page);
    await textStaysText(page);
    await failure(page);
    await memory(page, await visit(browser));
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}

main().catch((err) => {
  console.error(err, problems);
  process.exit(1);
});
