// Every string reaches the page as a text node, so no document can become markup.

const POLL_MS = 1000;
const KEPT_SAMPLES = 900;
const RATE_SAMPLES = 30;
const SAMPLE_EXTRACTOR = `prompt: Extract the sender's contact details.
model: default
schema:
  name: { type: string }
  email: { type: string, format: email, x-grounded: true }
  phone: { type: string, required: false }
`;

const main = document.querySelector("main");
const problem = document.querySelector("#problem");
/** Each batch's counts since this page was opened. */
const samples = new Map();
/** Goes up with each change of view, which ends the view's polling. */
let visit = 0;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const count = (number) => number.toLocaleString("en");
const dollars = (amount) => (amount == null ? "unknown" : "$" + amount.toFixed(amount < 1 ? 4 : 2));
const note = (text) => element("p", { className: "note" }, text);
const query = (parameters) => new URLSearchParams(parameters).toString();

function table(headers, rows) {
  const row = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, row("th")(headers)), element("tbody", {}, rows.map(row("td"))));
}

async function api(method, path, body) {
  const token = sessionStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`v1/${path}`, { method, headers, body: body && JSON.stringify(body) });
  if (response.status === 401) askForToken();
  // Long numbers keep their digits.
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  const answer = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(response.status === 401 ? "This server needs its token." : answer.error);
  return answer;
}

function askForToken() {
  visit += 1;
  const input = element("input", { type: "password", id: "token", size: 40 });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value);
    route();
  };
  main.replaceChildren(element("form", { onsubmit }, element("label", {}, "Token ", input), " ", element("button", {}, "Sign in")));
}

async function reporting(work) {
  try {
    await work();
    problem.hidden = true;
  } catch (error) {
    Object.assign(problem, { hidden: false, textContent: error.message });
  }
}

function button(label, work) {
  const onclick = async ({ target }) => {
    target.disabled = true;
    await reporting(work);
    target.disabled = false;
  };
  return element("button", { onclick }, label);
}

async function poll(work) {
  for (const own = visit; own === visit; ) {
    await reporting(work);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function record(status) {
  const own = [...(samples.get(status.batch) ?? []), { at: Date.now(), finished: status.finished, cost: status.usage.costUsd ?? 0 }];
  samples.set(status.batch, own.slice(-KEPT_SAMPLES));
}

function timeLeft(status) {
  const recent = samples.get(status.batch).slice(-RATE_SAMPLES);
  const perMs = (recent.at(-1).finished - recent[0].finished) / (recent.at(-1).at - recent[0].at);
  if (status.state !== "running" || !(perMs > 0)) return "";
  const seconds = status.pending / perMs / 1000;
  return seconds < 120 ? `${Math.ceil(seconds)} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function batchCells(status) {
  const action = { running: "pause", paused: "resume" }[status.state];
  return [
    element("a", { href: `#batch/${status.batch}` }, status.batch),
    [status.state, element("small", {}, status.reason)],
    [element("progress", { max: status.submitted || 1, value: status.finished }), element("small", {}, `${count(status.finished)} of ${count(status.submitted)}`)],
    [
      element("span", { className: status.failed ? "bad" : "" }, count(status.failed)),
      status.flagged > 0 && element("small", {}, `${count(status.flagged)} flagged`),
    ],
    timeLeft(status),
    [dollars(status.usage.costUsd), status.budgetUsd != null && element("small", {}, `of ${dollars(status.budgetUsd)}`)],
    action && button(action === "pause" ? "Pause" : "Resume", () => api("POST", `batches/${status.batch}/${action}`)),
  ];
}

/** Replaces only the cells that changed, so a button is not swapped out under a click. */
function showBatches(place, statuses) {
  statuses.forEach(record);
  const fresh = table(["Batch", "State", "Progress", "Failed", "Time left", "Spend", ""], statuses.map(batchCells));
  const names = statuses.map((status) => status.batch).join();
  if (place.dataset.names !== names) place.replaceChildren(fresh);
  else [...fresh.querySelectorAll("td")].forEach((cell, index) => {
    const shown = place.querySelectorAll("td")[index];
    if (!shown.isEqualNode(cell)) shown.replaceWith(cell);
  });
  place.dataset.names = names;
}

function spendChart(points) {
  const [first, last] = [points[0], points.at(-1)];
  const drawn = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return node;
  };
  const place = ({ at, cost }) => `${(100 * (at - first.at)) / (last.at - first.at || 1)},${95 - (90 * (cost - first.cost)) / (last.cost - first.cost || 1)}`;
  const chart = drawn("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": "Spend over time" });
  chart.append(drawn("polyline", { points: points.map(place).join(" ") }));
  const since = new Date(first.at).toLocaleTimeString();
  return [chart, element("small", {}, `From ${dollars(first.cost)} at ${since} to ${dollars(last.cost)} now`)];
}

/** Spans count Unicode characters. */
function highlighted(text, spans) {
  const [characters, pieces] = [[...text], []];
  let reached = 0;
  for (const [path, { start, end }] of Object.entries(spans).sort(([, a], [, b]) => a.start - b.start)) {
    if (start < reached) continue;
    pieces.push(characters.slice(reached, start).join(""), element("mark", { title: path }, characters.slice(start, end).join("")));
    reached = end;
  }
  return [...pieces, characters.slice(reached).join("")];
}

function resultCard(result) {
  const source = result.text != null ? element("pre", {}, highlighted(result.text, result.spans ?? {})) : note("With `includeText: true` and `spans: true` in the extractor, the source shows here.");
  const shown = result.output ?? result.chunk ?? result.handle;
  const facts = [result.status, result.model, result.cached && "cached", dollars(result.usage.costUsd)].filter(Boolean).join(" · ");
  return element("article", {},
    element("strong", {}, result.id), element("small", {}, facts),
    element("div", { className: "pair" }, source, element("div", {},
      result.error && element("p", { className: "bad" }, `${result.error.tag}: ${result.error.message}`),
      result.ungrounded && element("p", { className: "bad" }, `Not in the source: ${result.ungrounded.join(", ")}`),
      shown !== undefined && element("pre", {}, JSON.stringify(shown, null, 2)))));
}

const views = {
  batches() {
    const list = element("div", {});
    main.append(element("h1", {}, "Batches"), list);
    poll(async () => {
      const statuses = await api("GET", "batches");
      showBatches(list, statuses);
      if (!statuses.length) list.replaceChildren(note("There are no batches; `fieldmill submit` makes one."));
      if (!statuses.length) delete list.dataset.names;
    });
  },

  batch(name) {
    const [summary, chart, results] = [element("div", {}), element("div", {}), element("div", {})];
    const path = `batches/${encodeURIComponent(name)}`;
    let after = "0";
    const more = async () => {
      const page = await api("GET", `${path}/results?${query({ after, limit: 20 })}`);
      after = page.next;
      results.append(...page.results.map(resultCard));
    };
    main.append(element("h1", {}, `Batch ${name}`), summary, element("h2", {}, "Spend"), chart, element("h2", {}, "Results"), results, button("More results", more));
    poll(async () => {
      showBatches(summary, [await api("GET", path)]);
      chart.replaceChildren(...spendChart(samples.get(name)));
      if (!results.hasChildNodes()) await more();
    });
  },

  letters() {
    const [list, opened, outcome] = [element("div", {}), element("div", {}), note("")];
    const cells = ({ batch, tag, count: letters, message, exampleId }) => [
      batch, tag, count(letters), [message, element("small", {}, `for example ${exampleId}`)],
      button("Show", async () => {
        const [letter] = await api("GET", `dead-letters?${query({ batch, id: exampleId })}`);
        opened.replaceChildren(element("article", {}, element("pre", {}, JSON.stringify(letter, null, 2))));
      }),
      button("Replay tag", async () => {
        const { replayed } = await api("POST", `dead-letters/replay?${query({ batch, tag })}`, {});
        outcome.textContent = `Replayed ${count(replayed)} jobs of ${batch} that ended in ${tag}.`;
        await refresh();
      }),
    ];
    const refresh = async () => {
      const causes = await api("GET", "dead-letters/causes");
      list.replaceChildren(causes.length ? table(["Batch", "Tag", "Count", "Cause", "", ""], causes.map(cells)) : note("There are no dead letters."));
    };
    main.append(element("h1", {}, "Dead letters"), list, outcome, opened);
    reporting(refresh);
  },

  try() {
    const extractor = element("textarea", { id: "extractor", spellcheck: false, value: SAMPLE_EXTRACTOR });
    const [content, shown] = [element("textarea", { id: "content" }), element("div", {})];
    const extract = async () => {
      shown.replaceChildren();
      const definition = await api("POST", "check", { text: extractor.value });
      const job = { id: "pasted text", content: content.value, extractor: { ...definition, spans: true, includeText: true } };
      shown.replaceChildren(resultCard(await api("POST", "extract", job)));
    };
    const fields = element("div", { className: "pair" }, element("label", {}, "Extractor", extractor), element("label", {}, "Document", content));
    main.append(element("h1", {}, "Try an extractor"), fields, button("Extract", extract), shown);
  },
};

function route() {
  const [name, argument] = location.hash.slice(1).split("/");
  visit += 1;
  problem.hidden = true;
  main.replaceChildren();
  document.querySelectorAll("nav a").forEach((link) => (link.ariaCurrent = link.hash === `#${name}` ? "page" : null));
  (Object.hasOwn(views, name) ? views[name] : views.batches)(argument);
}

addEventListener("hashchange", route);
route();
