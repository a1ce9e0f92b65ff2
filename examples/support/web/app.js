// The page is a function of the session's events. Everything from the server
// goes in as text nodes, never as HTML.
const $ = (selector) => document.querySelector(selector);
const newID = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const input = $("input");

let session, source, draft, unsent;
let cursor = "";
const calls = new Map(); // cards by call id

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function add(className, ...children) {
  return $("#log").appendChild(element("div", className, ...children));
}

function dropDraft() {
  draft?.remove();
  draft = undefined;
}

function clear() {
  dropDraft();
  $("#log").replaceChildren();
  calls.clear();
  cursor = "";
}

function showProblem(text, canResume) {
  $("#problem").hidden = !text;
  $("#problem span").textContent = text;
  $("#retry").hidden = !canResume;
}

async function post(action, body) {
  showProblem(""); // now, since the turn's own failure can arrive before the reply
  try {
    const response = await fetch(`${session}/${action}`, { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error((await response.json()).error.message);
    return true;
  } catch (err) {
    showProblem(`That did not go through: ${err.message}`);
    return false;
  }
}

// What is approved must all be seen, and some characters hide or reorder others.
const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function showArgs(card, args) {
  card.querySelector("dl").replaceChildren(...Object.entries(args).flatMap(([name, value]) => [
    element("dt", "", visible(name)),
    element("dd", "", visible(typeof value === "string" ? value : JSON.stringify(value))),
  ]));
}

function setState(card, state, label = state) {
  card.dataset.state = state;
  card.querySelector(".status").textContent = label;
  card.querySelector(".actions")?.remove();
}

function askApproval({ id, call }) {
  const card = calls.get(call.id);
  const buttons = [element("button", "primary", "Approve"), element("button", "", "Decline")];
  for (const button of buttons) {
    button.onclick = async () => {
      buttons.forEach((b) => (b.disabled = true));
      const sent = await post("decisions", { decisions: [{ id, approve: button === buttons[0] }] });
      buttons.forEach((b) => (b.disabled = sent));
    };
  }
  card.dataset.pending = id;
  showArgs(card, call.args); // these are what would run
  setState(card, "waiting", "needs your approval");
  card.append(element("div", "actions", ...buttons));
}

const states = { idle: "Online", running: "Working on it…", paused: "Waiting for your approval", interrupted: "Interrupted" };

const handlers = {
  restart: clear,
  reset: dropDraft,
  text({ text }) {
    (draft ??= add("assistant draft")).append(text);
  },
  message({ message }) {
    dropDraft();
    if (message.role === "tool") {
      const card = calls.get(message.call_id);
      if (card.dataset.state === "waiting") setState(card, "declined");
      if (card.dataset.state !== "declined") setState(card, message.is_error ? "failed" : "done");
      return;
    }
    if (message.text) add(message.role, message.text);
    for (const call of message.calls ?? []) {
      const card = add("call", element("code", "", call.name), element("span", "status"), element("dl", ""));
      showArgs(card, call.args);
      calls.set(call.id, card);
    }
  },
  tool_start({ call_id }) {
    setState(calls.get(call_id), "running");
  },
  pause({ pending }) {
    pending.forEach(askApproval);
  },
  decision({ decisions }) {
    for (const { id, approve } of decisions) {
      setState([...calls.values()].find((card) => card.dataset.pending === id), approve ? "approved" : "declined");
    }
  },
  end({ reason }) {
    if (reason === "answer" || reason === "superseded") return;
    add("note", reason === "stopped" ? "Stopped" : `No full answer (${reason})`);
  },
  status({ status }) {
    $("#state").textContent = states[status.state];
    $("#stop").hidden = status.state !== "running";
    const interrupted = status.state === "interrupted";
    const why = status.failed?.at(-1).message ?? (interrupted ? "the reply was interrupted" : "");
    showProblem(why && `Sorry, ${why}.`, interrupted);
  },
};

function follow() {
  source?.close();
  const mine = (source = new EventSource(`${session}/events?after=${cursor}`));
  for (const [kind, handle] of Object.entries(handlers)) {
    source.addEventListener(kind, ({ data }) => {
      const event = JSON.parse(data), main = $("main");
      const atEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 80;
      cursor = event.cursor ?? cursor;
      handle(event);
      if (atEnd || event.message?.role === "user") main.scrollTop = main.scrollHeight;
    });
  }
  source.onerror = () => {
    $("#state").textContent = "Reconnecting…";
    // The browser reconnects by itself, except after an error status such as a proxy's 502.
    if (mine.readyState === EventSource.CLOSED) setTimeout(() => source === mine && follow(), 2000);
  };
}

function open() {
  if (location.hash.length < 2) history.replaceState(null, "", "#" + newID());
  session = "v1/sessions/" + encodeURIComponent(location.hash.slice(1));
  clear();
  follow();
}

async function send(text) {
  if (!text.trim()) return;
  // The same id on a second try makes one turn, even if the first did arrive.
  const message = unsent?.text === text ? unsent : { id: newID(), text };
  input.value = "";
  unsent = (await post("messages", message)) ? undefined : message;
  if (unsent) input.value ||= text;
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  send(input.value);
};
for (const button of document.querySelectorAll("#welcome button")) button.onclick = () => send(button.textContent);
$("#stop").onclick = () => post("cancel");
$("#retry").onclick = () => post("resume");
$("#new").onclick = () => (location.hash = newID());
onhashchange = open;
open();
