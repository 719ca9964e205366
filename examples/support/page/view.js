// Builds elements. Strings only ever become text nodes, so nothing that a model or a user writes is read as HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} url */
export function photo(url) {
  return element("img", { src: url, alt: "A photo from the customer" });
}

/**
 * @param {string} yes
 * @param {string} no
 * @param {(isApproved: boolean) => void} decide
 */
export function choice(yes, no, decide) {
  /** @type {(isApproved: boolean) => (click: MouseEvent) => void} */
  const deciding = (isApproved) => (click) => {
    // By the second click of a double click, the next question may have moved under the pointer.
    if (click.detail <= 1) decide(isApproved);
  };
  const approve = element("button", { className: "primary", onclick: deciding(true) }, yes);
  return element("div", { className: "actions" }, approve, element("button", { onclick: deciding(false) }, no));
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Gives `parent` one child for each item. An item that has not changed keeps its element, and so its focus.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} draw
 */
export function drawList(parent, items, draw) {
  items.forEach((item, index) => {
    const [old, json] = [parent.children[index], JSON.stringify(item)];
    if (old && drawnFrom.get(old) === json) return;
    const child = draw(item);
    drawnFrom.set(child, json);
    if (old) old.replaceWith(child);
    else parent.append(child);
  });
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
}
