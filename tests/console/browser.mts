// Uses the gateway's console as an operator does, in front of a shop that this starts. `.ci/console` runs it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [program, executablePath, screenshot] = process.argv.slice(2);
const [CONSOLE_TOKEN, SUPPORT_TOKEN] = [randomUUID(), randomUUID()];

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

let refunds = 0;
let isFailing = false;
const SHOP_URL = await serve((request, response) => {
  refunds += request.method === "POST" ? 1 : 0;
  response.writeHead(isFailing ? 504 : 200, { "content-type": "application/json" }).end('{"ok": true}');
});

const env = { CONSOLE_TOKEN, SUPPORT_TOKEN, SHOP_URL, RUST_LOG: "error" };
const gateway = spawn(program, ["serve"], { env, stdio: ["ignore", "pipe", "inherit"] });
process.on("exit", () => gateway.kill("SIGKILL"));
process.on("SIGTERM", () => process.exit(1));
let url = "";
for await (const line of createInterface(gateway.stdout)) {
  url = line.match(/listening on (\S+)/)?.[1] ?? "";
  if (url) break;
}
assert(url, "the gateway did not start");

interface Answer {
  code: string;
  message?: string;
  approvalId?: string;
}

async function call(name: string, parameters: object): Promise<Answer> {
  const headers = { authorization: `Bearer ${SUPPORT_TOKEN}`, "content-type": "application/json" };
  const response = await fetch(`${url}/tools/shop-${name}`, { method: "POST", headers, body: JSON.stringify(parameters) });
  return (await response.json()).error ?? { code: "OK" };
}

const refund = (order: number, cents: number, note?: string) => call("createRefund", { body: { order, cents, note } });

async function lostRefund(order: number, cents: number): Promise<void> {
  isFailing = true;
  assert.equal((await refund(order, cents)).code, "OUTCOME_UNKNOWN");
  isFailing = false;
}

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext({
  httpCredentials: { username: "operator", password: CONSOLE_TOKEN, origin: url },
  viewport: { width: 1100, height: 800 },
});
const page = await context.newPage();
const requested: string[] = [];
const complaints: string[] = [];
page.on("request", (request) => requested.push(request.url()));
page.on("console", (message) => complaints.push(message.text()));

async function check(name: string, test: () => Promise<void>): Promise<void> {
  await test();
  console.log(`ok ${name}`);
}

async function press(button: string, within: string, notice: string): Promise<void> {
  await page.locator("article", { hasText: within }).getByRole("button", { name: button }).click();
  await page.getByRole("status").filter({ hasText: notice }).waitFor();
  assert.equal(await page.locator("article", { hasText: within }).count(), 0);
}

await check("the page shows what waits, what is unknown, the circuit and the latest calls", async () => {
  await call("getOrder", { id: "1041" });
  await refund(1041, 999999);
  await lostRefund(1038, 4200);
  assert.equal((await refund(1041, 25000, "The parcel arrived broken.")).code, "APPROVAL_REQUIRED");
  await page.goto(`${url}/console`);
  assert.match(await page.locator("#waiting").innerText(), /shop-createRefund[^]*support[^]*"cents": 25000/);
  assert.match(await page.locator("#unknown").innerText(), /"order": 1038/);
  assert.match(await page.locator("#sources").innerText(), /shop\s+closed/);
  assert.match(await page.locator("#latest").innerText(), /INVALID_ARGUMENTS[^]*Repaired: from_string at "\/id"/);
  assert.equal(await page.locator("header").evaluate((header) => getComputedStyle(header).display), "flex");
  if (screenshot) await page.screenshot({ path: screenshot, fullPage: true });
});

await check("approve lets the call run once", async () => {
  await press("Approve", "25000", "Approved");
  const before = refunds;
  assert.equal((await refund(1041, 25000, "The parcel arrived broken.")).code, "OK");
  assert.equal((await refund(1041, 25000, "The parcel arrived broken.")).code, "APPROVAL_REQUIRED");
  assert.equal(refunds, before + 1);
});

await check("deny tells the model the reason", async () => {
  await page.reload();
  await page.getByLabel("Reason").fill("Déjà payé: 100% & more");
  await press("Deny", "25000", "Denied");
  const denied = await refund(1041, 25000, "The parcel arrived broken.");
  assert.equal(denied.code, "DENIED");
  assert.match(denied.message ?? "", /Déjà payé: 100% & more$/);
});

await check("release lets an unknown write run again, and 'It happened' does not", async () => {
  const before = refunds;
  assert.equal((await refund(1038, 4200)).code, "OUTCOME_UNKNOWN");
  await press("Release", '"order": 1038', "Released");
  assert.equal((await refund(1038, 4200)).code, "OK");
  await lostRefund(1039, 4200);
  await page.reload();
  await press("It happened", '"order": 1039', "Recorded");
  assert.equal((await refund(1039, 4200)).code, "RESULT_LOST");
  assert.equal(refunds, before + 2);
});

const markup = "</pre><script>document.title = 'taken'</script><img src=x onerror=alert(1)>";
const held = await refund(1042, 30000, markup);

await check("arguments and errors that hold markup stay text", async () => {
  assert.equal((await call("getOrder", { id: markup })).code, "INVALID_ARGUMENTS");
  await page.reload();
  assert((await page.locator("#waiting pre").innerText()).includes(markup));
  assert((await page.locator("#latest").innerText()).includes("<script>"));
  assert.equal(await page.locator("script, img").count(), 0);
  assert.equal(await page.title(), "toolcall console");
});

await check("the page loads nothing else, breaks no rule of its policy and holds no token", async () => {
  assert.deepEqual(requested.filter((address) => !address.startsWith(`${url}/console`)), []);
  assert.deepEqual(complaints, []);
  const html = await page.content();
  assert(!html.includes(CONSOLE_TOKEN) && !html.includes(SUPPORT_TOKEN));
});

await check("a page of another origin can neither post to it nor frame it", async () => {
  const action = `${url}/console/approvals/${held.approvalId}/approve`;
  const elsewhere = await serve((_, response) => {
    const html = `<form method="post" action="${action}"><button>Go</button></form><iframe src="${url}/console"></iframe>`;
    response.writeHead(200, { "content-type": "text/html" }).end(html);
  });
  await page.goto(elsewhere);
  assert(complaints.some((complaint) => complaint.includes("frame-ancestors")), complaints.join("\n"));
  const send = (to: string) => fetch(to, { method: "POST", mode: "no-cors", credentials: "include" }).then(() => {}, () => {});
  await page.evaluate(send, action);
  const [response] = await Promise.all([page.waitForResponse((it) => it.request().isNavigationRequest()), page.click("button")]);
  // The browser did add the operator's password, so it is the origin that was refused.
  assert.match((await response.request().allHeaders()).authorization ?? "", /^Basic /);
  assert.equal(response.status(), 403);
  assert.deepEqual(await refund(1042, 30000, markup), held);
});

await browser.close();
// Its folder is removed next.
gateway.kill("SIGKILL");
await once(gateway, "exit");
process.exit(0);
