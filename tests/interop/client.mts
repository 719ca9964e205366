// Drives our server or the gateway with the official TypeScript client. The arguments are which, its URL and its command.

import assert from "node:assert/strict";

import { type CallToolResult, Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const PARENT = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

function text(result: CallToolResult): string {
  return result.content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

async function checkShop(client: Client): Promise<void> {
  const order = await client.callTool({ name: "shop-getOrder", arguments: { id: "7" } });
  assert.deepEqual(order.structuredContent, { id: 7, cents: 22550, refunds: [] });
  const refused = await client.callTool({ name: "shop-createRefund", arguments: { body: { order: 7, cents: 999999 } } });
  assert.ok(refused.isError && text(refused).includes("50000"), text(refused));
}

async function check(client: Client, prefix: string): Promise<void> {
  const tools = (await client.listTools()).tools.filter((tool) => tool.name.startsWith(prefix));
  assert.deepEqual(tools.map((tool) => tool.name.slice(prefix.length)), ["add", "draw", "refund", "work"]);
  assert.equal(tools[0].annotations?.readOnlyHint, true);

  const added = await client.callTool({ name: prefix + "add", arguments: { a: "19", b: 23 } });
  assert.deepEqual(added.structuredContent, { sum: 42 });
  for (const [name, words] of [["add", "INVALID_ARGUMENTS"], ["refund", "The order is closed."]]) {
    const failed = await client.callTool({ name: prefix + name, arguments: {} });
    assert.ok(failed.isError && text(failed).includes(words), text(failed));
  }
  await assert.rejects(client.callTool({ name: "subtract", arguments: {} }), { code: -32602 });

  const drawn = await client.callTool({ name: prefix + "draw", arguments: {} });
  assert.deepEqual(drawn.content, [{ type: "image", data: "AQID", mimeType: "image/png" }, { type: "text", text: "A dot." }]);

  const reports: number[] = [];
  const worked = await client.callTool(
    { name: prefix + "work", arguments: {}, _meta: { traceparent: PARENT } },
    { onprogress: ({ progress }) => reports.push(progress) },
  );
  assert.deepEqual([reports, text(worked)], [[1, 2, 3], PARENT]);
}

const [target, url, command, ...args] = process.argv.slice(2);
const transports: Record<string, () => Transport> = {
  stdio: () => new StdioClientTransport({ command, args }),
  HTTP: () => new StreamableHTTPClientTransport(new URL(url)),
};
for (const [name, transport] of Object.entries(transports)) {
  for (const [mode, revision] of [["auto", "2026-07-28"], ["legacy", "2025-11-25"]] as const) {
    const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode } });
    await client.connect(transport());
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    if (target === "the gateway" && name === "HTTP") {
      await check(client, "ours-");
      await checkShop(client);
    } else {
      assert.equal(client.getInstructions(), "Add first.");
      await check(client, "");
    }
    await client.close();
    console.log(`the TypeScript client, ${target}, ${name}: ${revision}`);
  }
}
