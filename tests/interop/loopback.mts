// Loaded before the everything server, which would listen on every interface and has a tool that shows its environment.
// This gives it a free port on loopback, and prints its URL.

import { type AddressInfo, Server } from "node:net";

const listen: (this: Server, options: { host: string; port: number }, listening: () => void) => Server =
  Server.prototype.listen;

Server.prototype.listen = function (this: Server): Server {
  return listen.call(this, { host: "127.0.0.1", port: 0 }, () => {
    console.log(`http://127.0.0.1:${(this.address() as AddressInfo).port}/mcp`);
  });
};
