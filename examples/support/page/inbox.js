// The staff's side: the refunds that wait. A real app would give it a page of its own.

import { Session, explain, sleep } from "./api.js";
import { byId, choice, drawList, element, photo } from "./view.js";

/**
 * @typedef {object} Waiting
 * @property {{caller: string, name: string}} conversation
 * @property {string} ticket
 * @property {{arguments: {order: number, cents: number}, may_repeat?: boolean}} call
 * @property {{text: string, photos: string[]}[]} said
 */

/**
 * Keeps the inbox up to date for as long as the page is open.
 * @param {Session} staff
 */
export async function watchInbox(staff) {
  const notice = byId("inbox-notice");
  const refresh = async () => drawList(byId("waiting"), await (await staff.request("/api/inbox")).json(), card);

  /** @param {Waiting} waiting */
  function card({ conversation, ticket, call, said }) {
    /** @param {boolean} approve */
    async function decide(approve) {
      notice.textContent = "";
      const decided = staff.request("/api/inbox", { body: { conversation, ticket, approve } });
      await decided.then(refresh).catch((error) => (notice.textContent = explain(error)));
    }
    const { order, cents } = call.arguments;
    return element(
      "article",
      {},
      element("h3", {}, `Order ${order}: refund $${(cents / 100).toFixed(2)}`),
      element("small", {}, `${conversation.caller} wrote:`),
      ...said.map(({ text, photos }) => element("div", { className: "said text" }, text, ...photos.map(photo))),
      ...(call.may_repeat ? [element("p", { className: "error" }, "This refund may have been paid already.")] : []),
      choice("Approve", "Deny", decide),
    );
  }

  for (;;) {
    // The chat says so when the server is away.
    await refresh().catch(() => {});
    await sleep(1000);
  }
}
