// Runs the support example on loopback, and acts in it past any client.

import assert from "node:assert/strict";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export interface InboxItem {
  conversation: { caller: string; name: string };
  ticket: string;
}

/** One installation of the program in SUPPORT, with a database of its own. */
export class Example {
  url = "";
  readonly #database = `${mkdtempSync("example-")}/support.db`;
  #server?: ChildProcess;

  constructor() {
    process.on("exit", () => this.#server?.kill("SIGKILL"));
    process.on("SIGTERM", () => process.exit(1));
  }

  /** Starts it, on the same port if it has run before. */
  async start(): Promise<this> {
    const env = { DATABASE: this.#database, PORT: this.url ? new URL(this.url).port : "0" };
    const server = (this.#server = spawn(process.env.SUPPORT!, { env, stdio: ["ignore", "pipe", "inherit"] }));
    const lines = createInterface(server.stdout);
    const [line] = await Promise.race([once(lines, "line"), once(lines, "close")]);
    this.url = line?.match(/^Listening on (\S+)/)?.[1] ?? assert.fail("the example did not start");
    return this;
  }

  /** Gives its exit code. */
  async stop(signal: NodeJS.Signals): Promise<number | null> {
    this.#server!.kill(signal);
    return (await once(this.#server!, "exit"))[0];
  }

  /** How often the shop has paid for this order. It pays every request that it gets. */
  refundsOf(order: number): number {
    const path = `${this.#database}.refunds`;
    const ledger = existsSync(path) ? readFileSync(path, "utf8") : "";
    return ledger.split("\n").filter((line) => line && JSON.parse(line).order === order).length;
  }

  /** The header that says that a request is from `user`. */
  async signIn(user: string): Promise<Record<string, string>> {
    const { token } = await (await this.#send("/api/sign-in", {}, { user })).json();
    return { authorization: `Bearer ${token}` };
  }

  /** Makes a request as `user`, which is a POST if it has a body. */
  async request(user: string, path: string, body?: object): Promise<Response> {
    return this.#send(path, await this.signIn(user), body);
  }

  /** The refund that waits in this conversation, as the staff see it. */
  async waitingIn(name: string): Promise<InboxItem> {
    const inbox: InboxItem[] = await (await this.request("acme/support", "/api/inbox")).json();
    return inbox.find((item) => item.conversation.name === name) ?? assert.fail(`nothing waits in ${name}`);
  }

  async approveAsStaff(name: string): Promise<void> {
    const { conversation, ticket } = await this.waitingIn(name);
    assert.ok((await this.request("acme/support", "/api/inbox", { conversation, ticket, approve: true })).ok);
  }

  #send(path: string, headers: Record<string, string>, body?: object): Promise<Response> {
    return fetch(this.url + path, {
      method: body ? "POST" : "GET",
      headers: { ...headers, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  }
}

/** Waits until `holds` does. */
export async function until(holds: () => unknown): Promise<void> {
  for (let waits = 0; !holds(); waits++) {
    assert.ok(waits < 6000, `never true: ${holds}`);
    await sleep(5);
  }
}

/** A PNG image of one pixel, in base64. */
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
