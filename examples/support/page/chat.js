// The customer's side: one conversation, in the AI SDK's UI message protocol. In React, `useChat` does this job.

import { Refusal, Session, events, explain, sleep } from "./api.js";
import { byId, choice, drawList, element, photo } from "./view.js";

/**
 * @typedef {{type: string} & Record<string, any>} Part Text, a file, a call, or the start of a model's turn.
 * @typedef {{status?: string, waiting?: string[], code?: string | null}} Metadata
 * @typedef {{id: string, role: "user" | "assistant", parts: Part[], metadata?: Metadata}} Message
 */

export class Chat {
  /** @type {Message[]} */
  #messages = [];
  #watching = new AbortController();

  /**
   * @param {Session} customer
   * @param {string} id
   */
  constructor(customer, id) {
    this.customer = customer;
    this.id = id;
  }

  /**
   * Shows the stored history, and follows the run until it has ended. If the server goes away, it waits for the next.
   * @param {AbortSignal} signal
   * @param {string} notice What to tell the user meanwhile.
   */
  async watch(signal = this.#takeOver(), notice = "") {
    const path = `/api/chat/${encodeURIComponent(this.id)}`;
    while (!signal.aborted) {
      try {
        this.#messages = await (await this.customer.request(path, { signal })).json();
        this.#draw(notice);
        if (!goesOn(this.#messages.at(-1))) return;
        await this.#read(await this.customer.request(`${path}/stream`, { signal }));
      } catch (error) {
        if (!signal.aborted) this.#draw(explain(error));
        if (error instanceof Refusal) return;
      }
      await sleep(500);
    }
  }

  /**
   * Sends a message from the user, and streams the answer.
   * @param {Part[]} parts
   */
  send(parts) {
    /** @type {Message} */
    const message = { id: crypto.randomUUID(), role: "user", parts };
    this.#messages.push(message);
    this.#draw();
    return this.#post(message, (response) => this.#read(response));
  }

  /**
   * A decision is the reply that asked for it, sent back with the answer in the call's part.
   * @param {Message} reply
   * @param {Part} call
   * @param {boolean} approved
   */
  #decide(reply, call, approved) {
    const decided = { ...call, state: "approval-responded", approval: { id: call.approval.id, approved } };
    const parts = reply.parts.map((part) => (part.toolCallId === call.toolCallId ? decided : part));
    return this.#post({ ...reply, parts }, async (response) => response.body?.cancel());
  }

  /**
   * The server has the history, so it is sent only the latest message.
   * @param {Message} message
   * @param {(response: Response) => Promise<void>} read
   */
  async #post(message, read) {
    const [signal, body] = [this.#takeOver(), { id: this.id, messages: [message] }];
    let notice = "";
    try {
      // The request has no signal, so that a quick second message cannot cancel the first on its way.
      const response = await this.customer.request("/api/chat", { body }).catch((error) => {
        notice = error instanceof Refusal ? error.message : "The connection failed, so that may not have arrived.";
        throw error;
      });
      await read(new Response(response.body?.pipeThrough(new TransformStream(), { signal })));
    } catch {
      // The run goes on without its stream, and `watch` finds it again.
    }
    await this.watch(signal, notice);
  }

  /** Ends the stream that is being read, so that only one changes the messages. */
  #takeOver() {
    this.#watching.abort();
    this.#watching = new AbortController();
    return this.#watching.signal;
  }

  /**
   * One stream is one reply, from its start.
   * @param {Response} response
   */
  async #read(response) {
    /** @type {Message} */
    const reply = { id: "", role: "assistant", parts: [], metadata: { status: "running" } };
    for await (const event of events(response)) {
      if (event.type === "start") {
        reply.id = event.messageId;
        this.#messages = [...this.#messages.filter(({ id }) => id !== reply.id), reply];
      }
      apply(event, reply);
      this.#draw();
    }
  }

  #draw(notice = "") {
    const log = byId("messages");
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    drawList(log, this.#messages, (message) => drawMessage(message, (call, yes) => this.#decide(message, call, yes)));
    byId("chat-notice").textContent = notice;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }
}

/**
 * Whether a reply can change without this user: its run is going, or a call of it waits for the staff.
 * @param {Message | undefined} reply
 */
function goesOn(reply) {
  const hasOpenCall = reply?.parts.some(({ state }) => state === "input-available");
  return reply?.metadata?.status === "running" || (reply?.metadata?.status === "waiting" && hasOpenCall);
}

/**
 * Adds one event of a stream to its reply.
 * @param {{type: string} & Record<string, any>} event
 * @param {Message} reply
 */
function apply(event, reply) {
  const { parts } = reply;
  /** @param {object} fields */
  const updateCall = (fields) => {
    const call = parts.find((part) => part.toolCallId === event.toolCallId);
    if (call) Object.assign(call, fields);
    else parts.push({ type: `tool-${event.toolName}`, toolCallId: event.toolCallId, ...fields });
  };
  switch (event.type) {
    case "start-step":
      return parts.push({ type: "step-start" });
    case "reset-step":
      return parts.splice(parts.findLastIndex((part) => part.type === "step-start") + 1);
    case "text-start":
      return parts.push({ type: "text", id: event.id, text: "" });
    case "text-delta":
      return parts.filter((part) => part.id === event.id).forEach((part) => (part.text += event.delta));
    case "file":
      return parts.push(event);
    case "tool-input-available":
      return updateCall({ state: "input-available", input: event.input });
    case "tool-approval-request":
      return updateCall({ state: "approval-requested", approval: { id: event.approvalId } });
    case "tool-output-available":
      return updateCall({ state: "output-available", output: event.output });
    case "tool-output-error":
      return updateCall({ state: "output-error", errorText: event.errorText });
    case "tool-output-denied":
      return updateCall({ state: "output-denied" });
    case "message-metadata":
      return Object.assign(reply, { metadata: event.messageMetadata });
    case "error":
      return Object.assign(reply, { metadata: { ...reply.metadata, status: "failed" } });
  }
}

/**
 * @param {Message} message
 * @param {(call: Part, approved: boolean) => void} decide
 */
function drawMessage({ role, parts, metadata = {} }, decide) {
  const drawn = element("div", { className: role });
  drawn.dataset.status = metadata.status ?? "";
  for (const part of parts) {
    if (part.type === "text") drawn.append(element("p", { className: "text" }, part.text));
    if (part.type === "file") drawn.append(part.url.startsWith("data:image/") ? photo(part.url) : "(a file)");
    if (part.toolCallId) drawn.append(drawCall(part, metadata.waiting?.includes(part.toolCallId) ?? false, decide));
  }
  if (metadata.status === "failed") {
    drawn.append(element("p", { className: "error" }, `There is no answer: ${metadata.code ?? "the run failed"}.`));
  }
  return drawn;
}

/**
 * @param {Part} call
 * @param {boolean} waits
 * @param {(call: Part, approved: boolean) => void} decide
 */
function drawCall(call, waits, decide) {
  /** @type {Record<string, [state: string, label: string, detail?: string]>} */
  const states = {
    "input-available": waits ? ["waiting", "waiting for staff"] : ["running", "running"],
    "approval-requested": ["waiting", "waiting for you"],
    "output-available": ["done", "done", JSON.stringify(call.output?.data, null, 2)],
    "output-error": ["failed", call.errorText?.split(":")[0], call.errorText],
    "output-denied": ["failed", "denied"],
  };
  const [state, label, detail = "There is no result."] = states[call.state] ?? states["input-available"];
  const input = Object.entries(call.input ?? {}).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const signature = element("code", {}, `${call.type.slice("tool-".length)}(${input.join(", ")})`);
  const summary = element("summary", {}, signature, element("span", { className: "state" }, label));
  const drawn = element("div", { className: "call" }, element("details", {}, summary, element("pre", {}, detail)));
  drawn.dataset.state = state;
  if (call.state === "approval-requested") drawn.append(choice("Confirm", "Cancel", (yes) => decide(call, yes)));
  return drawn;
}
