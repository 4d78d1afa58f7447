// Keeps the page current, and opens details beside it. The server renders all of the HTML, and
// every link and form also works without this script.
//
// The address holds all that is shown. Its query has the lists' searches and pages, and its
// fragment the address of the open details, so that Back, reloading and a shared link all work.

const POLL_MS = 2000;
const LOADING_POLL_MS = 500;
const TYPING_MS = 150;
const TIMEOUT_MS = 30000;
// The question mark tells details from a part of the page, such as #nodes.
const DETAILS = /^(node|nodes|pods|budget|explain)\?/;

const byId = (id) => document.getElementById(id);
// A page of details that is opened by itself has no drawer.
const drawer = byId("drawer");

async function fetchPage(url, signal) {
  const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy in front of the dashboard may answer in its place.
  if (!page.getElementById("freshness")) throw new Error(response.statusText);
  return page;
}

// Changes only what differs, so that focus, typing, scrolling and selections are kept.
function morph(shown, fresh) {
  // What was typed into one list's search must not pass to another's.
  const isOtherInput = shown instanceof HTMLInputElement && shown.name !== fresh.name;
  if (shown.nodeName !== fresh.nodeName || isOtherInput || !(shown instanceof Element)) {
    if (!shown.isEqualNode(fresh)) shown.replaceWith(fresh);
    return;
  }
  const isSameMap = shown.dataset.digest && shown.dataset.digest === fresh.dataset.digest;
  if (isSameMap || shown.isEqualNode(fresh)) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((child, at) => (old[at] ? morph(old[at], child) : shown.append(child)));
  old.slice(next.length).forEach((child) => child.remove());
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function markStaleDetails() {
  const isStale = byId("freshness").classList.contains("stale");
  byId("stale-details").textContent = isStale ? "These details are stale: they show the last known state." : "";
}

function showDisconnected() {
  const words = "berth dashboard does not answer. This is the last known state.";
  if (byId("banner").textContent !== words) byId("banner").replaceChildren(element("p", words));
  byId("freshness").className = "stale";
  byId("freshness").querySelector(".how")?.replaceChildren("Last known,");
  byId("freshness").querySelector("progress")?.remove();
  markStaleDetails();
}

// The page itself.

let refreshing;
let nextRefresh;
let shownQuery = location.search;

async function refresh() {
  clearTimeout(nextRefresh);
  refreshing?.abort();
  const { signal } = (refreshing = new AbortController());
  const url = new URL(location);
  shownQuery = url.search;
  if (byId("map")) url.searchParams.set("map", byId("map").dataset.digest);
  try {
    const page = await fetchPage(url, signal);
    const before = byId("freshness").dataset.state;
    for (const id of ["top", "view"]) morph(byId(id), page.getElementById(id));
    markStaleDetails();
    const isNew = byId("freshness").dataset.state !== before;
    if (isNew && before === "0" && !detailsInAddress()) byId(location.hash.slice(1))?.scrollIntoView();
    detailsAreOld ||= isNew || before === "0";
    if (detailsAreOld && !opening) loadDetails();
  } catch {
    if (signal.aborted) return;
    showDisconnected();
    // A dashboard that is started again numbers its states from the start.
    detailsAreOld = true;
  }
  if (!document.hidden) pollSoon();
}

function pollSoon() {
  nextRefresh = setTimeout(refresh, document.querySelector("progress") ? LOADING_POLL_MS : POLL_MS);
}

// The drawer.

let shownDetails = "";
let detailsAreOld = false;
let opening;
let opener;
let openerHref;

function detailsInAddress() {
  return drawer && DETAILS.test(location.hash.slice(1)) ? location.hash.slice(1) : "";
}

async function loadDetails() {
  opening?.abort();
  opening = undefined;
  detailsAreOld = false;
  if (!shownDetails) return;
  const { signal } = (opening = new AbortController());
  try {
    morph(byId("detail"), (await fetchPage(shownDetails, signal)).getElementById("detail"));
  } catch {
    if (signal.aborted) return;
    byId("detail").querySelector(".pending")?.replaceChildren("The details cannot be loaded.");
    showDisconnected();
    detailsAreOld = true;
  }
  opening = undefined;
}

function openDrawer(address, from) {
  if (from && !drawer.contains(from)) [opener, openerHref] = [from, from.href];
  // What the list already says is shown until the details come.
  byId("detail").replaceChildren(
    element("h1", new URL(address, location).searchParams.get("name") ?? ""),
    element("p", from?.closest(".waiters .who")?.parentNode.querySelector(".why").title ?? "", "summary"),
    element("p", "Loading ...", "muted pending"),
  );
  drawer.hidden = false;
  drawer.scrollTop = 0;
  byId("close").focus();
}

// Shows what the address says. With `inPlace`, only a list in the open details has changed.
function follow({ from, inPlace } = {}) {
  const [details, loads] = [detailsInAddress(), []];
  if (details !== shownDetails) {
    shownDetails = details;
    if (details && !inPlace) openDrawer(details, from);
    if (!details) {
      drawer.hidden = true;
      // The link may stand for another row by now.
      const isSame = opener?.isConnected && opener.href === openerHref;
      (isSame ? opener : [...document.links].find(({ href }) => href === openerHref))?.focus({ preventScroll: true });
    }
    loads.push(loadDetails());
  }
  if (location.search !== shownQuery) loads.push(refresh());
  return Promise.all(loads);
}

function openDetails(address, from) {
  if (address !== shownDetails) history.pushState(null, "", `#${address}`);
  follow({ from });
}

function closeDetails() {
  history.pushState(null, "", location.pathname + location.search);
  follow();
}

// Changes the query of the view that holds the element. That makes no step for Back.
function changeQuery(inside, change) {
  const isInDrawer = drawer?.contains(inside);
  const url = new URL(isInDrawer ? shownDetails : location, location);
  change(url);
  history.replaceState(null, "", isInDrawer ? `#${lastPart(url)}` : url);
  return follow({ inPlace: true });
}

function lastPart(url) {
  return url.pathname.split("/").pop() + (url.search || "?");
}

function setOrDelete(url, key, value) {
  if (value) url.searchParams.set(key, value);
  else url.searchParams.delete(key);
}

function search(input) {
  clearTimeout(typing);
  if (!input.isConnected) return;
  changeQuery(input, (url) => {
    setOrDelete(url, input.name, input.value);
    url.searchParams.delete(input.form.dataset.pageKey);
  });
}

// What the user does.

let typing;

document.addEventListener("click", async (event) => {
  const link = event.target.closest(drawer ? "a[data-detail], a[data-page]" : "a[data-page]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("detail" in link.dataset) return openDetails(lastPart(link), link);
  const list = link.closest("section");
  await changeQuery(link, (url) => (url.search = link.search));
  list.querySelector(".head").scrollIntoView({ block: "nearest" });
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  const [input] = form.elements;
  if ("list" in form.dataset) search(input);
  else openDetails(`${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`, input);
});

document.addEventListener("input", ({ target }) => {
  if (target.name === "colour") changeQuery(target, (url) => setOrDelete(url, "colour", target.value));
  if (!target.form?.matches("[data-list]")) return;
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS, target);
});

addEventListener("popstate", async () => {
  const isOtherQuery = location.search !== shownQuery;
  await follow();
  // What was typed or chosen gives way to what the address says.
  for (const input of isOtherQuery ? byId("view").querySelectorAll("input") : []) {
    [input.value, input.checked] = [input.defaultValue, input.defaultChecked];
  }
});

document.addEventListener("keydown", ({ key }) => key === "Escape" && shownDetails && closeDetails());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("close")?.addEventListener("click", closeDetails);
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--top", `${byId("top").offsetHeight}px`);
}).observe(byId("top"));
markStaleDetails();
follow();
pollSoon();
