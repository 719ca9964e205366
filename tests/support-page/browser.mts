// Uses the support example's page as a customer and the staff do. `.ci/support` runs it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { chromium, type Locator, type Request } from "playwright-core";
import { Example, until } from "./example.mjs";

const [executablePath, screenshot] = process.argv.slice(2);
const example = await new Example().start();
const { url } = example;

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1060, height: 696 }, locale: "en-GB" });
page.setDefaultTimeout(45_000);
const requested: string[] = [];
const complaints: string[] = [];
page.on("request", (sent) => requested.push(sent.url()));
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => message.text().includes("Content Security Policy") && complaints.push(message.text()));

const log = page.getByRole("log");
const reply = log.locator(".assistant").last();
const waiting = page.locator("#waiting article");
const shows = (where: Locator, text: string | RegExp) => where.filter({ hasText: text }).waitFor();
const press = (where: Locator, name: string) => where.getByRole("button", { name }).click();

async function say(text: string): Promise<void> {
  const replies = await log.locator(".assistant").count();
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
  await log.locator(".assistant").nth(replies).waitFor();
}

async function answered(text: string | RegExp): Promise<void> {
  await shows(reply.and(page.locator("[data-status=done]")), text);
}

/** Runs `test` in a new chat. */
async function check(name: string, test: () => Promise<void>): Promise<void> {
  await page.goto(url);
  await test();
  console.log(`ok ${name}`);
}

async function drawPhoto(): Promise<Buffer> {
  const canvas = await browser.newPage({ viewport: { width: 120, height: 72 } });
  await canvas.setContent(`<body style="margin: 0">
    <svg width="120" height="72" style="display: block; background: #cfe6f5">
    <path d="M0 56h120v16H0z" fill="#7fae6b"/><path d="M18 62 60 12l42 50z" fill="#e8873a"/>
    <path d="M48 62l12-30 12 30z" fill="#7a3f14"/>
    <path d="m72 34 7 6-4 3 9 9" fill="none" stroke="#222" stroke-width="2"/></svg>`);
  return canvas.screenshot().finally(() => canvas.close());
}

await check("an answer streams, and says that it comes from a stand-in", async () => {
  await say("Hello. Answer slowly.");
  await shows(reply, "I am a stand-in");
  assert.doesNotMatch(await reply.innerText(), /to fail\./);
  await answered(/^I am a stand-in.*to fail\.$/);
});

await check("a reloaded page follows a run that is still going", async () => {
  await say("Answer slowly.");
  await shows(reply, "I am");
  await page.reload();
  await log.locator("[data-status=running]").waitFor();
  await answered(/^I am a stand-in.*to fail\.$/);
  assert.equal(await log.locator("> *").count(), 2);
});

await check("a call shows its result, though the shop turns requests away", async () => {
  for (const order of [1001, 1002, 1003]) {
    await say(`Where is order ${order}?`);
    await answered(new RegExp(`get_order\\(order: ${order}\\)done.*Order ${order} .* was delivered`, "s"));
  }
  await reply.locator("summary").click();
  assert.match(await reply.locator("pre").innerText(), /"item": "Head torch"/);
});

await check("a small refund is paid at once, and a repeat pays nothing", async () => {
  for (const _ of ["first", "repeat"]) {
    await say("Refund order 1001.");
    await answered("Order 1001 is refunded: $18.00");
    assert.equal(example.refundsOf(1001), 1);
  }
});

await check("a large refund waits with its photo, outlasts a reload, and is paid once approved", async () => {
  await say("Refund order 1007, please.");
  await answered("is refunded");
  await page.locator("#photo").setInputFiles({ name: "tent.png", mimeType: "image/png", buffer: await drawPhoto() });
  await say("The tent arrived torn. Refund order 1002.");
  await shows(reply, /"tent.png" \(image\/png, \d+ bytes\).*waiting for staff/s);
  const before = await log.innerText();
  await page.reload();
  await shows(reply, "waiting for staff");
  await shows(waiting, /Order 1002: refund \$249.00.*The tent arrived torn/s);
  assert.equal(await log.innerText(), before);
  for (const where of [log, waiting]) {
    const widthOf = (img: HTMLImageElement) => img.decode().then(() => img.naturalWidth);
    assert.equal(await where.locator("img").evaluate(widthOf), 120);
  }
  assert.equal(await log.getByRole("button").count(), 0);
  assert.equal(example.refundsOf(1002), 0);
  if (screenshot) await page.screenshot({ path: screenshot });

  await press(waiting, "Approve");
  await answered("Order 1002 is refunded: $249.00");
  await waiting.waitFor({ state: "detached" });
  assert.equal(example.refundsOf(1002), 1);
});

await check("a refund keeps waiting while the customer writes, and a denial pays nothing", async () => {
  await say("Refund order 1005.");
  await shows(reply, "waiting for staff");
  await say("Say I am still here.");
  await shows(waiting, "I am still here");
  await press(waiting, "Deny");
  await answered("Our staff declined this refund.");
  assert.equal(example.refundsOf(1005), 0);
});

await check("a double click decides one refund, and not the next that takes its place", async () => {
  for (const order of [1005, 1006]) {
    await page.goto(url);
    await say(`Refund order ${order}.`);
    await shows(waiting, `order ${order}`);
  }
  const decisions: string[] = [];
  const note = (sent: Request) => sent.method() === "POST" && decisions.push(sent.url());
  page.on("request", note);
  await press(waiting.first(), "Deny");
  await waiting.nth(1).waitFor({ state: "detached" });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await say("Say done.");
  page.off("request", note);
  assert.deepEqual(decisions, [`${url}/api/inbox`, `${url}/api/chat`]);
  // If the card that is left is this chat's, the next poll would redraw it, and lose a click in progress.
  await reply.and(page.locator("[data-status=done], [data-status=waiting]")).waitFor();
  await page.reload();
  await press(waiting, "Deny");
  await waiting.waitFor({ state: "detached" });
});

await check("the customer confirms a return in the chat", async () => {
  await say("Return order 1005.");
  await shows(reply, "waiting for you");
  assert.deepEqual(await (await example.request("acme/support", "/api/inbox")).json(), []);
  await press(reply, "Confirm");
  await answered("A courier will collect order 1005.");
});

await check("a refund whose answer was lost is looked up, and not paid again", async () => {
  await say("Refund order 1004.");
  await answered(/OUTCOME_UNKNOWN.*may or may not be paid/s);
  await say("Refund order 1004.");
  await answered("Order 1004 is refunded");
  assert.equal(example.refundsOf(1004), 1);
});

await check("a model's failure is shown, also after a reload, and the chat goes on", async () => {
  await say("Please fail.");
  await shows(reply, "There is no answer: UPSTREAM_ERROR");
  await page.reload();
  await shows(reply, "There is no answer: UPSTREAM_ERROR");
  await say("List my orders.");
  await answered("Order 1007");
});

await check("a message that the server refuses is explained, and the chat goes on", async () => {
  await page.getByLabel("Message").fill("a".repeat(70_000));
  await page.keyboard.press("Enter");
  await shows(page.getByRole("alert"), /bytes/);
  assert.equal(await log.innerText(), "");
  await say("Say hello");
  await answered("hello");
});

await check("a model's <script> stays text", async () => {
  const markup = "<script>document.title = 'taken'</script><img src=x onerror=\"document.title = 'taken'\">";
  await say(`Say ${markup}`);
  for (const _ of ["streamed", "reloaded"]) {
    await answered("<script>");
    assert.equal(await reply.innerText(), markup);
    assert.equal(await page.locator("main script, main img").count(), 0);
    assert.equal(await page.title(), "Support chat");
    await page.reload();
  }
});

await check("a tenant has none of the other's conversations, orders or inbox", async () => {
  await say("Refund order 1006.");
  await shows(waiting, "order 1006");
  const { conversation, ticket } = await example.waitingIn(new URL(page.url()).searchParams.get("chat")!);

  await page.goto(`${url}/?shop=globex&chat=${conversation.name}`);
  await say("Refund order 1001.");
  await answered("There is no order 1001.");
  await say("List my orders.");
  await answered("Order 2001");
  assert.doesNotMatch(await page.locator("main").innerText(), /1006|acme/);
  assert.deepEqual(await (await example.request("globex/grace", "/api/chats")).json(), [conversation.name]);
  assert.deepEqual(await (await example.request("globex/support", "/api/inbox")).json(), []);

  const approval = { conversation, ticket, approve: true };
  assert.equal((await example.request("globex/support", "/api/inbox", approval)).status, 404);
  assert.equal((await example.request("acme/ada", "/api/inbox", approval)).status, 403);
  assert.equal((await example.request("acme/ada", "/api/inbox")).status, 403);
  assert.equal((await fetch(`${url}/api/chat/${conversation.name}`)).status, 401);
  assert.equal((await example.waitingIn(conversation.name)).ticket, ticket);
  assert.equal(example.refundsOf(1006), 0);
});

await check("after SIGKILL in the middle of a refund, the run goes on and pays nothing more", async () => {
  await say("Refund order 1003.");
  await shows(reply.locator(".call[data-state=running]"), "refund(");
  await until(() => example.refundsOf(1003));
  await example.stop("SIGKILL");
  await shows(page.getByRole("alert"), "The server cannot be reached.");
  assert.equal(await reply.locator(".call").last().getAttribute("data-state"), "running");
  await example.start();
  await answered("Order 1003 is refunded: $32.00");
  assert.equal(example.refundsOf(1003), 1);
});

await check("what waited, and what was paid, are still known after the restart", async () => {
  await press(waiting.filter({ hasText: "order 1006" }), "Approve");
  await say("Refund order 1001.");
  await answered("Order 1001 is refunded");
  await until(() => example.refundsOf(1006));
  assert.equal(example.refundsOf(1001), 1);
});

await check("Ctrl-C lets a refund finish, and the next process gives the answer", async () => {
  await page.getByRole("link", { name: "Globex Coffee" }).click();
  await shows(page.locator("#customer"), "globex/grace");
  await say("Refund order 2003.");
  await until(() => example.refundsOf(2003));
  assert.equal(await example.stop("SIGINT"), 0);
  await example.start();
  await answered("Order 2003 is refunded");
  assert.deepEqual([example.refundsOf(2003), example.refundsOf(1006)], [1, 1]);
});

await check("the page loads nothing from elsewhere, and breaks no rule of its policy", async () => {
  assert.deepEqual(requested.filter((address) => !address.startsWith(`${url}/`)), []);
  assert.deepEqual(complaints, []);
});

await check("a page of another origin can neither sign in nor post", async () => {
  const elsewhere = createServer((_, response) => response.end("Another site")).listen(0, "127.0.0.1");
  await once(elsewhere, "listening");
  await page.goto(`http://127.0.0.1:${(elsewhere.address() as AddressInfo).port}`);
  const message = { id: "forged", role: "user", parts: [{ type: "text", text: "Hello." }] };
  const attempts = [["sign-in", { user: "acme/ada" }, 415], ["chat", { id: "forged", messages: [message] }, 401]] as const;
  for (const [path, body, status] of attempts) {
    const sent = { to: `${url}/api/${path}`, method: "POST", body: JSON.stringify(body), credentials: "include" } as const;
    const asJson = page.evaluate((it) => fetch(it.to, { ...it, headers: { "content-type": "application/json" } }), sent);
    await assert.rejects(asJson, /Failed to fetch/);
    const response = page.waitForResponse(sent.to);
    await page.evaluate((it) => fetch(it.to, { ...it, mode: "no-cors" }).catch(() => {}), sent);
    assert.equal((await response).status(), status);
  }
  assert.deepEqual(await (await example.request("acme/ada", "/api/chat/forged")).json(), []);
});

await browser.close();
await example.stop("SIGKILL");
process.exit(0);
