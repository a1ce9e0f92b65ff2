// Talks to two test servers with the official client. chat_test.go scripts their replies.
const assert = require("node:assert/strict");
const { OpenAI } = require(require.resolve("openai", { paths: [process.env.NANOAGENT_NODE_DIR] }));

const [plainURL, actingURL, png] = process.argv.slice(2);
const connect = (url, apiKey = "ann") => new OpenAI({ baseURL: url + "/v1", apiKey });
const hello = "Hello, 世界 and all.";
const request = {
  model: "nanoagent",
  messages: [
    { role: "system", content: "Be brief." },
    { role: "user", content: [{ type: "text", text: "Hi" }, { type: "image_url", image_url: { url: "data:image/png;base64," + png } }] },
  ],
};

async function chunks(client) {
  const list = [];
  const stream = await client.chat.completions.create({ ...request, stream: true, stream_options: { include_usage: true } });
  for await (const chunk of stream) list.push(chunk);
  return list;
}

const pieces = (list) => list.map((chunk) => chunk.choices[0]?.delta.content).filter(Boolean);

async function main() {
  const plain = connect(plainURL);
  assert.deepEqual((await plain.models.list()).data.map((m) => m.id), ["nanoagent"]);
  assert.equal((await plain.models.retrieve("nanoagent")).object, "model");

  const whole = await plain.chat.completions.create(request);
  assert.deepEqual([whole.choices[0].message.content, whole.choices[0].finish_reason, whole.usage.total_tokens], [hello, "stop", 5]);

  const streamed = await chunks(plain);
  assert.deepEqual(pieces(streamed), ["Hello, ", "世界 ", "and ", "all."]);
  assert.deepEqual([streamed.at(-1).choices, streamed.at(-1).usage.prompt_tokens], [[], 3]);
  assert.equal(await plain.chat.completions.stream(request).finalContent(), hello);

  const lenient = await plain.chat.completions.create({ ...request, stop: [" and"], tools: [{ type: "function", function: { name: "f" } }] });
  assert.equal(lenient.choices[0].message.content, "Hello, 世界");

  await assert.rejects(chunks(plain), (e) => e instanceof OpenAI.APIError && e.code === "unavailable");
  await assert.rejects(plain.chat.completions.create({ ...request, n: 2 }), OpenAI.BadRequestError);
  await assert.rejects(connect(plainURL, "mallory").models.list(), OpenAI.AuthenticationError);

  const acting = connect(actingURL);
  assert.deepEqual(pieces(await chunks(acting)), ["re: ann"]);
  await assert.rejects(acting.chat.completions.create(request), { status: 503 });
}

main().catch((err) => {
  console.error(err);
  process.exit(1);
});
