// Requests to the server, as one signed-in user.

/** The server answered with an error. Any other failure means that it could not be reached. */
export class Refusal extends Error {}

export class Session {
  #token = "";

  /** @param {string} user */
  constructor(user) {
    this.user = user;
  }

  /**
   * Posts `body` as JSON, or gets `path` if there is none. Signs in when needed, as after the server's restart.
   * @param {string} path
   * @param {{body?: object, signal?: AbortSignal}} options
   * @returns {Promise<Response>}
   */
  async request(path, options = {}) {
    let response = this.#token ? await this.#send(path, options) : undefined;
    if (!response || response.status === 401) {
      const signedIn = await accepted(await this.#send("/api/sign-in", { body: { user: this.user } }));
      this.#token = (await signedIn.json()).token;
      response = await this.#send(path, options);
    }
    return accepted(response);
  }

  /**
   * @param {string} path
   * @param {{body?: object, signal?: AbortSignal}} options
   */
  #send(path, { body, signal }) {
    const headers = { authorization: `Bearer ${this.#token}`, "content-type": "application/json" };
    return fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  }
}

/** @param {Response} response */
async function accepted(response) {
  if (response.ok) return response;
  const envelope = await response.json().catch(() => undefined);
  throw new Refusal(envelope?.error?.message ?? `The server answered with status ${response.status}.`);
}

/**
 * Reads a response of server-sent events, each of which is one line of JSON.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data: ") && line !== "data: [DONE]") yield JSON.parse(line.slice("data: ".length));
    }
  }
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "The server cannot be reached.";
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
