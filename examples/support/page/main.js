// Signs in as one shop's customer and as its staff, and connects the page's controls. The address names the chat.

import { Session } from "./api.js";
import { Chat } from "./chat.js";
import { watchInbox } from "./inbox.js";
import { byId, element } from "./view.js";

const SHOPS = {
  acme: { customer: "acme/ada", staff: "acme/support", orders: 1000 },
  globex: { customer: "globex/grace", staff: "globex/support", orders: 2000 },
};

const query = new URLSearchParams(location.search);
const shop = query.get("shop") === "globex" ? "globex" : "acme";
const { customer, staff, orders } = SHOPS[shop];
// A chat is named by when it began, so that names sort.
const chat = new Chat(new Session(customer), query.get("chat") || new Date().toISOString());
/** @param {string} id */
const addressOf = (id) => `/?${new URLSearchParams({ shop, chat: id })}`;
history.replaceState(null, "", addressOf(chat.id));

document.documentElement.dataset.shop = shop;
document.querySelector(`nav a[href="/?shop=${shop}"]`)?.setAttribute("aria-current", "page");
byId("new-chat").setAttribute("href", `/?shop=${shop}`);
byId("customer").textContent = customer;
byId("staff").textContent = staff;

const [text, upload] = /** @type {HTMLInputElement[]} */ ([byId("text"), byId("photo")]);
const showUpload = () => (byId("photo-name").textContent = upload.files?.[0]?.name ?? "Add a photo");
upload.onchange = showUpload;

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  const [words, files] = [text.value.trim(), [...(upload.files ?? [])]];
  text.value = upload.value = "";
  showUpload();
  const parts = [...(words ? [{ type: "text", text: words }] : []), ...(await Promise.all(files.map(filePart)))];
  if (parts.length > 0) await chat.send(parts);
};

const refunds = [1, 2].map((number) => `Refund order ${orders + number}.`);
for (const words of ["List my orders.", ...refunds, `Return order ${orders + 5}.`]) {
  byId("suggestions").append(element("button", { onclick: () => chat.send([{ type: "text", text: words }]) }, words));
}

/**
 * @param {File} file
 * @returns {Promise<import("./chat.js").Part>}
 */
function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve({ type: "file", mediaType: file.type, filename: file.name, url: reader.result });
    reader.readAsDataURL(file);
  });
}

async function listChats() {
  const select = /** @type {HTMLSelectElement} */ (byId("chats"));
  /** @type {string[]} */
  const stored = await (await chat.customer.request("/api/chats")).json();
  for (const id of [...new Set([chat.id, ...stored])].sort().reverse()) {
    const began = new Date(id).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const label = /^\d{4}-.*Z$/.test(id) ? began : id;
    select.append(element("option", { value: id, selected: id === chat.id }, label));
  }
  select.onchange = () => location.assign(addressOf(select.value));
}

await Promise.all([chat.watch(), listChats(), watchInbox(new Session(staff))]);
