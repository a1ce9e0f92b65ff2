// Calls a served registry with the official client. The argument is a Server as JSON.
const load = (name) => require(`@modelcontextprotocol/sdk/client/${name}.js`);
const server = JSON.parse(process.argv[2]);

(async () => {
  const client = new (load("index").Client)({ name: "test", version: "1" });
  await client.connect(server.url
    ? new (load("streamableHttp").StreamableHTTPClientTransport)(new URL(server.url))
    : new (load("stdio").StdioClientTransport)(server));
  console.log((await client.listTools()).tools.map((t) => t.name).join());
  for (const [name, args] of [["echo", { z: 7 }], ["echo", {}], ["image"], ["guarded"], ["missing"]]) {
    console.log(await client.callTool({ name, arguments: args }).then(
      (r) => r.isError ? "error" : r.content[0].text ?? r.content[0].mimeType, (e) => `code ${e.code}`));
  }
  await client.close();
})();
